//! `hookonce init`

use std::{fs::File, io::Write};

use anyhow::Context;
use hookonce_core::id::Token;
use hookonce_providers::Preset;
use hookonce_service::process::Flags;

#[derive(clap::Args)]
pub struct Init {
    /// Who sends the webhooks: github, shopify, twilio, hmac… An unknown name lists them all
    #[arg(long, value_name = "NAME", default_value = "stripe")]
    provider: Preset,
}

impl Init {
    pub fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let source = Source::new(self.provider);
        let config = include_str!("init.toml")
            .replace("{source}", self.provider.name())
            .replace("{keys}", &source.keys);

        let path = flags.config_path();
        let mut file = File::create_new(&path).with_context(|| {
            format!(
                "cannot make {}; move it away, or name another file with --config",
                path.display()
            )
        })?;
        file.write_all(config.as_bytes())?;
        let and = if source.to_set.is_empty() { "" } else { " and " };
        println!(
            "Wrote {}. Set {}{and}your app's `url`, then run `hookonce dev`.",
            path.display(),
            source.to_set.join(", "),
        );
        Ok(())
    }
}

/// The keys that a preset needs, and which of them are left to the user.
struct Source {
    name: &'static str,
    keys: String,
    to_set: Vec<String>,
}

impl Source {
    fn new(preset: Preset) -> Self {
        let name = preset.name();
        let mut source = Self { name, keys: String::new(), to_set: Vec::new() };
        if let Some(secret) = preset.secret_name() {
            source.variable("secret", secret);
            source.keys +=
                "# A secret may also be { file = \"path\" }, or a list while rotating.\n";
        }
        match name {
            "discord" => source.variable("public_key", "the app's public key"),
            "sendgrid" => source.variable("public_key", "the verification key"),
            "paypal" => source.variable("webhook_id", "the ID that PayPal gave this webhook"),
            "hubspot" | "square" | "twilio" => {
                let url = format!("\"https://hooks.example.com/webhooks/{name}\"");
                source.example("public_url", &url, "exactly as registered, because it is signed");
            }
            "meta" => {
                let token = format!("\"{}\"", Token::random());
                source.key("verify_token", &token, "give Meta the same");
            }
            "hmac" => {
                let table = r#"{ header = "X-Signature", algorithm = "sha256", encoding = "hex" }"#;
                source.example("hmac", table, "also prefix = \"sha256=\"");
            }
            _ => {}
        }
        if ["hmac", "token", "basic", "none"].contains(&name) {
            source.keys +=
                "# id = \"body:/id\"      # what stays the same when the sender retries\n";
            source.keys +=
                "# id = \"none\"          # if it sends equal bodies for different events\n";
            source.keys += "# type = \"body:/type\"  # or header:NAME, or query:NAME\n";
        }
        source
    }

    fn variable(&mut self, key: &str, comment: &str) {
        let variable = format!("{}_{key}", self.name).replace('-', "_").to_uppercase();
        self.key(key, &format!("{{ env = \"{variable}\" }}"), comment);
        self.to_set.push(variable);
    }

    fn example(&mut self, key: &str, value: &str, comment: &str) {
        self.key(key, value, comment);
        self.to_set.push(format!("`{key}`"));
    }

    fn key(&mut self, key: &str, value: &str, comment: &str) {
        self.keys += &format!("{key} = {value}  # {comment}\n");
    }
}
