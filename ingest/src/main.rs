use std::process::ExitCode;

use clap::Parser;
use hookonce_service::process::{Flags, ReloadFlags, stop_signal};
use hookonce_service::{process, telemetry};

/// Verifies webhooks and stores them in NATS JetStream
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    reload: ReloadFlags,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { flags, reload } = Arguments::parse();
    telemetry::init(flags.log_format);
    let run = async { hookonce_ingest::serve(reload.origin(&flags), stop_signal()?).await };
    process::exit(run.await)
}
