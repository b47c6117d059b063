//! What a worker does for one destination, apart from the delivery of each message.

mod breaker;
mod health;
mod look_ahead;
mod pull_loop;
mod restore;
pub mod runner;
mod slots;

use std::sync::Arc;

use hookonce_streams::Stream;

use self::pull_loop::PullLoop;
use self::runner::DestinationRunner;

/// Starts the runner's tasks, which end once it is told to stop and its deliveries are over.
pub fn start(runner: &Arc<DestinationRunner>) {
    for stream in [Stream::Events, Stream::Retries] {
        runner.spawn(PullLoop::new(runner, stream).run());
    }
    let own = runner.clone();
    runner.spawn(async move {
        tokio::join!(
            own.stop.run_until_cancelled(restore::keep_whole(&own)),
            own.stop.run_until_cancelled(own.executor.housekeeping(&own.streams)),
            look_ahead::run(&own),
        );
    });
    runner.tasks.close();
}
