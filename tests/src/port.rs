//! Ports that stay ours while a server restarts.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

/// Below the range that the kernel hands to outgoing connections.
const PORTS: Range<u16> = 12_000..32_000;
const BLOCK: u16 = 100;

/// Takes ports a block at a time. It listens on the block's first, which keeps other test programs out.
pub fn free_port() -> u16 {
    static OURS: Mutex<(Range<u16>, Vec<TcpListener>)> = Mutex::new((0..0, Vec::new()));
    let (unused, locks) = &mut *OURS.lock().unwrap();
    loop {
        if let Some(port) = unused.find(|&port| probe(port).is_ok()) {
            return port;
        }
        let claim = |first| Some((first, TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?));
        let (first, lock) = PORTS.step_by(BLOCK.into()).find_map(claim).expect("no ports are left");
        *unused = first + 1..first + BLOCK;
        locks.push(lock);
    }
}

/// Does not listen: a child that another thread is just starting would keep the port busy.
fn probe(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_port_is_free_while_other_threads_start_processes() {
        let starter = std::thread::spawn(|| {
            (0..300).all(|_| Command::new("true").status().unwrap().success())
        });
        for _ in (0..3000).take_while(|_| !starter.is_finished()) {
            TcpListener::bind((Ipv4Addr::LOCALHOST, free_port())).unwrap();
        }
        assert!(starter.join().unwrap());
    }
}
