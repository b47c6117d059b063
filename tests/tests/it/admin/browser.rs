//! Headless Chromium, through as much of WebDriver as the tests need. Elements are named by XPath.

use std::process::Command;

use bytes::Bytes;
use hookonce_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::skip::skip;

/// Several browsers at once would starve the other tests' servers on a small machine.
static TURN: Mutex<()> = Mutex::const_new(());

pub struct Browser {
    session: String,
    /// Chromium is in its process group, and ends with it.
    _driver: Process,
    _profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

/// Whether the test must end here. `scripts/setup` cannot install a browser on every system.
pub fn lacks_browser() -> bool {
    // Run, and not only found, as Ubuntu's is a stub that asks for a snap.
    let version = Command::new("chromedriver").arg("--version").env("PATH", search_path()).output();
    let is_missing = !version.is_ok_and(|version| version.status.success());
    if is_missing {
        skip("chromedriver does not run");
    }
    is_missing
}

/// Chromium drops its requests whenever any interface changes, as when a container starts.
/// It hears of them by netlink, which this denies to the thread and its children.
#[cfg(target_os = "linux")]
fn hide_network_changes() {
    use seccompiler::*;

    let netlink = libc::AF_NETLINK as u64;
    let family = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, netlink);
    let rules = [(libc::SYS_socket, vec![SeccompRule::new(vec![family.unwrap()]).unwrap()])];
    let deny = SeccompAction::Errno(libc::EACCES as u32);
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, deny, arch).unwrap();
    apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

impl Browser {
    pub async fn start() -> Self {
        let turn = TURN.lock().await;
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let start = || {
            #[cfg(target_os = "linux")]
            hide_network_changes();
            Process::start("chromedriver", |driver| {
                driver.arg(format!("--port={port}")).env("TMPDIR", profile.path())
            })
        };
        let driver = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        let url = format!("http://127.0.0.1:{port}");
        until("ChromeDriver listens", async || get(&format!("{url}/status")).await.is_ok()).await;
        let arguments = [
            "--headless",
            "--window-size=1280,900",
            // The sandbox does not run as root, as in most containers.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            // A page that needed anything from the internet would fail.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wishes = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let request = json!({ "capabilities": { "alwaysMatch": wishes } }).to_string();
        let answer = post(&format!("{url}/session"), &[], request).await.json();
        let id = answer["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{answer}"));
        Self {
            session: format!("{url}/session/{id}"),
            _driver: driver,
            _profile: profile,
            _turn: turn,
        }
    }

    async fn ask(&self, path: &str, request: Value) -> Result<Value, Value> {
        let answer =
            post(&format!("{}/{path}", self.session), &[], Bytes::from(request.to_string())).await;
        let value = answer.json()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(value) }
    }

    pub async fn open(&self, url: &str) {
        self.ask("url", json!({ "url": url })).await.unwrap();
    }

    /// The value of a JavaScript expression, or what its promise gives.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.ask("execute/sync", json!({ "script": script, "args": [] })).await.unwrap()
    }

    async fn find(&self, xpath: &str) -> Option<String> {
        let found = self.ask("element", json!({ "using": "xpath", "value": xpath })).await.ok()?;
        Some(found.as_object()?.values().next()?.as_str()?.to_owned())
    }

    pub async fn has(&self, xpath: &str) -> bool {
        self.find(xpath).await.is_some()
    }

    pub async fn shows(&self, xpath: &str) {
        until(&format!("the page has {xpath}"), async || self.has(xpath).await).await;
    }

    /// Waits until a person could read this on the page.
    pub async fn reads(&self, text: &str) {
        let look = json!({ "script": "return document.body.innerText.includes(arguments[0])", "args": [text] });
        let is_there = async || self.ask("execute/sync", look.clone()).await == Ok(json!(true));
        until(&format!("the page reads {text:?}"), is_there).await;
    }

    /// Waits for the element, and tries again if it is replaced or covered meanwhile.
    async fn act_on(&self, xpath: &str, verb: &str, request: Value) {
        until_some(&format!("{xpath} takes a {verb}"), async || {
            let element = self.find(xpath).await?;
            self.ask(&format!("element/{element}/{verb}"), request.clone()).await.ok()
        })
        .await;
    }

    /// The first link or button within `scope` whose text begins with `label`.
    pub async fn click(&self, scope: &str, label: &str) {
        let xpath = format!(
            "{scope}//*[self::a or self::button][not(@disabled)][starts-with(., '{label}')]"
        );
        // By keyboard, as a card that loads above it can move it from under the pointer.
        until_some(&format!("{xpath} takes a click"), async || {
            let element = self.find(&xpath).await?;
            let listen = "window.missed = true; arguments[0].addEventListener('click', () => window.missed = false)";
            let arguments = json!([{ "element-6066-11e4-a52e-4f735466cecf": element }]);
            self.ask("execute/sync", json!({ "script": listen, "args": arguments })).await.ok()?;
            _ = self.ask(&format!("element/{element}/value"), json!({ "text": "\u{e007}" })).await;
            (self.evaluate("window.missed").await != true).then_some(())
        })
        .await;
    }

    pub async fn tick(&self, xpath: &str) {
        self.act_on(xpath, "click", json!({})).await;
    }

    /// Replaces a field's text and presses Enter.
    pub async fn submit(&self, field: &str, text: &str) {
        let xpath = format!("//input[@name='{field}']");
        self.act_on(&xpath, "clear", json!({})).await;
        self.act_on(&xpath, "value", json!({ "text": format!("{text}\u{e007}") })).await;
    }

    pub async fn shrink_to_a_phone(&self) {
        let screen = json!({ "width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": true });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen });
        self.ask("goog/cdp/execute", command).await.unwrap();
    }

    /// Script errors, failed requests and breaches of the content security policy since the last call.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.ask("se/log", json!({ "type": "browser" })).await.unwrap();
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }
}
