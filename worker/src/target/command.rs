//! A program that gets the body on its standard input.

use std::collections::BTreeMap;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use hookonce_core::secret::Secret;
use hookonce_core::text::ascii;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{self, Child};
use tokio::time::{Instant, sleep_until};

use crate::Event;
use crate::outcome::{OUTPUT_LIMIT, Outcome, Report};

/// `EX_DATAERR` in sysexits.h.
const REFUSED: i32 = 65;

/// Leads the command's process group, and kills that group after `$1` seconds, or when its input
/// closes. The kernel closes that pipe however the worker lets go of it, `kill -9` included, and
/// the timer runs even while the worker is frozen.
const WATCHDOG: &str =
    r#"trap '' HUP INT TERM; (sleep "$1" && kill -KILL 0) & read -r line; kill -KILL 0"#;

pub struct Command {
    program: String,
    arguments: Vec<String>,
    env: Vec<(String, SecretString)>,
}

impl Command {
    pub fn new(
        program: &str,
        arguments: &[String],
        env: &BTreeMap<String, Secret>,
    ) -> anyhow::Result<Self> {
        let env = env
            .iter()
            .map(|(name, value)| Ok((name.clone(), value.resolve(&format!("env.{name}"))?)));
        Ok(Self {
            program: program.into(),
            arguments: arguments.into(),
            env: env.collect::<anyhow::Result<_>>()?,
        })
    }

    pub async fn run(&self, event: &Event, deadline: Instant) -> Report {
        let (watchdog, mut child, mut output_pipe) = match self.start(event, deadline) {
            Ok(started) => started,
            Err(error) => {
                return Report::new(
                    Outcome::Unreachable,
                    format!("cannot start {}: {error}", self.program),
                );
            }
        };
        let mut stdin = child.stdin.take();
        let mut output = Vec::new();
        let talk = async {
            // A command is free to ignore its input.
            let feed = async move { stdin.take()?.write_all(event.body()).await.ok() };
            let listen = async {
                (&mut output_pipe).take(OUTPUT_LIMIT as u64).read_to_end(&mut output).await?;
                tokio::io::copy(&mut output_pipe, &mut tokio::io::sink()).await
            };
            _ = tokio::join!(feed, listen);
        };
        let exit = {
            let mut talk = std::pin::pin!(futures_util::future::maybe_done(talk));
            let exit = tokio::select! {
                exit = child.wait() => exit,
                () = &mut talk => child.wait().await,
            };
            drop(watchdog);
            // A child that left the group could keep the pipes open for ever.
            tokio::select! {
                () = talk => {}
                () = sleep_until(deadline.min(Instant::now() + Duration::from_millis(500))) => {}
            }
            exit
        };
        // The watchdog has killed it.
        if Instant::now() >= deadline && exit.as_ref().is_ok_and(|status| status.code().is_none()) {
            return Report::timed_out();
        }
        report(exit, &output)
    }

    fn start(
        &self,
        event: &Event,
        deadline: Instant,
    ) -> io::Result<(Child, Child, pipe::Receiver)> {
        let seconds = deadline.saturating_duration_since(Instant::now()).as_secs_f64() + 0.001;
        let watchdog = process::Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog", &format!("{seconds:.3}")])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| {
                io::Error::other(format!("commands need /bin/sh to watch over them: {error}"))
            })?;
        let group = watchdog.id().ok_or_else(|| io::Error::other("its watchdog has ended"))?;
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let child = process::Command::new(&self.program)
            .args(&self.arguments)
            .env_clear()
            .envs(
                ["PATH", "HOME"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .envs(self.env.iter().map(|(name, value)| (name, value.expose_secret())))
            .env("HOOKONCE_EVENT_ID", event.id())
            .env("HOOKONCE_IDEMPOTENCY_KEY", event.idempotency_key())
            .env("HOOKONCE_SOURCE", event.source())
            .env("HOOKONCE_EVENT_TYPE", &*ascii(event.event_type().unwrap_or_default()))
            .envs(event.path_suffix().map(|suffix| ("HOOKONCE_PATH_SUFFIX", suffix)))
            .env("HOOKONCE_ATTEMPT", event.attempt().to_string())
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group.cast_signed())
            .kill_on_drop(true)
            .spawn()?;
        Ok((watchdog, child, output))
    }
}

fn report(exit: io::Result<ExitStatus>, output: &[u8]) -> Report {
    let code = exit.as_ref().ok().and_then(ExitStatus::code);
    let outcome = match code {
        Some(0) => Outcome::Completed,
        Some(REFUSED) => Outcome::Refused,
        Some(_) => Outcome::Failed,
        // Killed part way.
        None => Outcome::Unknown,
    };
    let summary = exit.map_or_else(|error| error.to_string(), |status| status.to_string());
    Report::new(outcome, summary).with_answer(code, output)
}
