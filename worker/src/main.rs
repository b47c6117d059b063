use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    hookonce_worker::Worker::new().main().await
}
