use std::process::ExitCode;

use clap::Parser;
use hookonce_service::process;
use hookonce_service::process::Flags;

/// Verifies webhooks and stores them in NATS JetStream
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Arguments::parse().flags;
    let run = async {
        let (config, stop) = flags.start()?;
        hookonce_ingest::serve(&config, stop).await
    };
    process::exit(run.await)
}
