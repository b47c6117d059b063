//! Upgrades the last release's processes to this build's under load, by the changelog's steps.
//! `scripts/test-upgrade` runs it.

mod app;
mod load;

use std::path::PathBuf;

use clap::Parser;
use hookonce_tests::{Pipeline, Postgres, Service, Signal, until, until_some};

use crate::app::App;
use crate::load::Load;

const CONFIG: &str = r#"
[admin]
token = "admin"

[destinations.app]
sources = ["test"]
url = "{sink}/app"
timeout = "20s"
retry = { initial = "1s", max = "2h" }

[destinations.hold]
sources = ["test"]
types = ["load", "unknown"]
url = "{sink}/hold"
on_unknown = "hold"
retry = { initial = "1s" }

[destinations.paused]
sources = ["test"]
types = ["load", "forced"]
url = "{sink}/paused"
retry = { initial = "1s" }

[destinations.ledger]
sources = ["test"]
types = ["load"]
postgres = { url = "{postgres}", sql = "INSERT INTO ledger VALUES ($4::json->>'id')" }
"#;

/// Each is named for its state at the upgrade.
const SETTLED: [&str; 7] =
    ["completed", "erased", "forced", "waiting", "refused", "discarded", "unknown"];
const WAITS: &str = "starting nothing while workers of hookonce";

#[derive(Parser)]
struct Arguments {
    /// A folder with the last release's three programs
    old: PathBuf,
}

struct Run {
    pipeline: Pipeline,
    postgres: Postgres,
    app: App,
    load: Load,
    old: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let old = Arguments::parse().old.canonicalize()?;
    let postgres = Postgres::start().await;
    // No unique key, so only hookonce can stop a repeat.
    postgres.client().await.batch_execute("CREATE TABLE ledger (event text)").await?;
    let pipeline = Pipeline::new(&CONFIG.replace("{postgres}", &postgres.url())).await;
    let app = App::behind(&pipeline.sink);
    let mut run = Run { pipeline, postgres, app, load: Load::default(), old };

    let old_ingests = [run.old_ingest().await, run.old_ingest().await];
    run.leave_events_in_every_state(&old_ingests[0]).await;
    let old_workers = [run.old_worker(&[]).await, run.old_worker(&[]).await];
    run.load.start(&old_ingests).await;
    run.flows("on the last release").await;
    load::post(&old_ingests[0].url, "running").await;
    run.app.called("app", "running").await;

    run.pipeline.run("check").await;
    let _workers = run.upgrade_workers(old_workers).await;
    let ingests = run.upgrade_ingests(old_ingests).await;
    run.send_copies(&ingests[0]).await;
    run.start_an_old_worker(&ingests[0]).await;
    run.start_an_old_ingest().await;

    let events = run.load.stop().await;
    run.finish_what_the_last_release_left().await;
    run.each_ran_once(&events).await
}

async fn stop(mut service: Service) {
    service.signal(Signal::TERM);
    assert!(service.exit().await.success(), "it did not stop cleanly");
}

impl Run {
    fn spawn_old(&self, name: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Service {
        self.pipeline.spawn(&self.old.join(name).to_string_lossy(), arguments, variables)
    }

    async fn old_ingest(&self) -> Service {
        self.spawn_old("hookonce-ingest", &[], &[]).ready().await
    }

    async fn old_worker(&self, variables: &[(&str, &str)]) -> Service {
        self.spawn_old("hookonce-worker", &[], variables).ready().await
    }

    async fn old_cli(&self, words: &str) -> String {
        let arguments = Vec::from_iter(words.split(' '));
        let (succeeded, output) = self.spawn_old("hookonce", &arguments, &[]).finish().await;
        assert!(succeeded, "the old hookonce {words}: {output}");
        output
    }

    async fn leave_events_in_every_state(&self, ingest: &Service) {
        let mut worker = self.old_worker(&[]).await;
        // So that the records have to stop the copies.
        self.pipeline.shrink_duplicate_window().await;
        for id in SETTLED {
            load::post(&ingest.url, id).await;
        }
        for (destination, owed) in [("app", [0, 1, 2]), ("hold", [0, 0, 1]), ("paused", [0; 3])] {
            self.pipeline.owes(destination, owed).await;
        }
        self.pipeline.owes("ledger", [0; 3]).await;
        for words in ["dead app --discard discarded", "erase erased", "pause paused"] {
            self.old_cli(words).await;
        }
        load::post(&ingest.url, "abandoned").await;
        self.app.called("app", "abandoned").await;
        worker.kill();
        self.old_cli("replay paused --force forced").await;
    }

    async fn flows(&self, when: &str) {
        let calls = self.app.count();
        self.load.goes_on().await;
        until(&format!("events flow {when}"), async || self.app.count() > calls + 200).await;
        println!("events flow {when}");
    }

    async fn upgrade_workers(&self, [first, mut last]: [Service; 2]) -> [Service; 3] {
        let (one, other, admin) =
            tokio::join!(self.pipeline.worker(), self.pipeline.worker(), self.pipeline.admin());
        one.logs(WAITS).await;
        self.flows("on the old workers, beside new ones").await;
        last.signal(Signal::TERM);
        tokio::join!(stop(first), async {
            self.load.goes_on().await;
            self.app.let_running_end();
        });
        assert!(last.exit().await.success(), "an old worker did not stop cleanly");
        self.flows("from old ingests to new workers").await;
        [one, other, admin]
    }

    async fn upgrade_ingests(&self, old: [Service; 2]) -> Vec<Service> {
        let mut new = Vec::new();
        for old in old {
            let ingest = self.pipeline.ingest().await;
            self.load.add(&ingest).await;
            self.flows("through old and new ingests").await;
            self.load.remove(&old).await;
            stop(old).await;
            new.push(ingest);
        }
        self.flows("on this build").await;
        new
    }

    /// Of every event so far.
    async fn send_copies(&self, ingest: &Service) {
        let settled = SETTLED.into_iter().chain(["running", "abandoned"]).map(String::from);
        let mut stored = 0;
        for id in settled.chain(self.load.acknowledged()) {
            stored += usize::from(load::post(&ingest.url, &id).await);
        }
        assert!(stored > SETTLED.len(), "JetStream stopped the copies, so no record had to");
        println!("sent {stored} copies past JetStream");
    }

    /// Its retention is so short that it purges all that it takes to be finished.
    async fn start_an_old_worker(&self, ingest: &Service) {
        let worker = self.old_worker(&[("HOOKONCE__NATS__RETENTION", "1s")]).await;
        self.load.goes_on().await;
        self.send_copies(ingest).await;
        worker.logs("purged finished events").await;
        self.load.goes_on().await;
        stop(worker).await;
        self.flows("after an old worker has run").await;
    }

    async fn start_an_old_ingest(&self) {
        let ingest = self.old_ingest().await;
        self.load.add(&ingest).await;
        self.flows("with an old ingest back").await;
        self.send_copies(&ingest).await;
        self.load.remove(&ingest).await;
        stop(ingest).await;
    }

    async fn finish_what_the_last_release_left(&self) {
        for id in ["waiting", "refused", "discarded"] {
            assert_eq!(self.app.calls_of("app", id).len(), 1, "{id} ran again by itself");
        }
        assert_eq!(self.app.calls_of("hold", "unknown").len(), 1, "it ran again by itself");
        self.app.mend();
        for words in ["resume paused", "retry app", "replay app --dead", "replay hold unknown"] {
            self.pipeline.run(words).await;
        }
        // In steps, as this backlog is as long as the run was.
        let streams = self.pipeline.streams().await;
        let queued = async || Some(streams.backlog().await.ok()?.destinations["paused"].queued);
        for left in (0..until_some("the backlog is known", queued).await / 500).rev() {
            let has_shrunk = async || queued().await.is_some_and(|queued| queued <= left * 500);
            until("the backlog of the pause shrinks", has_shrunk).await;
        }
        for destination in ["app", "hold", "paused", "ledger"] {
            self.pipeline.owes(destination, [0; 3]).await;
        }
    }

    async fn each_ran_once(&self, events: &[String]) -> anyhow::Result<()> {
        let named = SETTLED.into_iter().chain(["running", "abandoned"]);
        let named = named.filter(|id| *id != "discarded").map(|id| ("app", id));
        let load = events.iter().flat_map(|id| ["app", "hold", "paused"].map(|to| (to, &**id)));
        for (destination, id) in named.chain([("hold", "unknown")]).chain(load) {
            let calls = self.app.calls_of(destination, id);
            let successes = calls.iter().filter(|call| call.succeeded).count();
            let has_one_key = calls.iter().all(|call| call.key == calls[0].key);
            assert!(successes == 1 && has_one_key, "{id} at {destination}: {calls:?}");
        }
        assert_eq!(self.app.calls_of("app", "discarded").len(), 1, "a discarded event ran");
        let forced = self.app.calls_of("paused", "forced");
        assert!(forced.len() == 2 && forced[0].key != forced[1].key, "forced: {forced:?}");

        let rows = self.postgres.client().await.query("SELECT event FROM ledger", &[]).await?;
        let (mut booked, mut sent) =
            (Vec::from_iter(rows.iter().map(|row| row.get::<_, String>(0))), events.to_vec());
        booked.sort();
        sent.sort();
        assert!(booked == sent, "the ledger has {} rows for {} events", booked.len(), sent.len());
        println!("passed: {} events each ran once at four destinations", events.len());
        Ok(())
    }
}
