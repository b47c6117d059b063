//! Ports that stay ours while a server restarts.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::Mutex;

/// Below the range that the kernel hands to outgoing connections.
const PORTS: Range<u16> = 12_000..32_000;
const BLOCK: u16 = 100;

/// Takes ports a block at a time, under a file lock that keeps other test programs out of it.
pub fn free_port() -> u16 {
    static OURS: Mutex<(Range<u16>, Vec<File>)> = Mutex::new((0..0, Vec::new()));
    let (unused, locks) = &mut *OURS.lock().unwrap();
    loop {
        if let Some(port) =
            unused.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        {
            return port;
        }
        let claim = |first: u16| {
            let lock =
                File::create(std::env::temp_dir().join(format!("hookonce-ports-{first}"))).ok()?;
            lock.try_lock().ok().map(|()| (first, lock))
        };
        let (first, lock) = PORTS.step_by(BLOCK.into()).find_map(claim).expect("no ports are left");
        *unused = first..first + BLOCK;
        locks.push(lock);
    }
}
