//! The faults, and the order in which a seed deals them.

use std::time::Duration;

use fastrand::Rng;

pub const WORKERS: usize = 3;
pub const INGESTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Worker(usize, Harm),
    Ingest(usize, Harm),
    /// The only node, or the leader of the Events stream.
    KillNats,
    FreezeNats,
    KillRedis,
    WipeRedis,
    CrashPostgres,
    /// The application answers with this status every other second.
    Flap(u16),
    /// Seen, not dealt: the machine or its disk stood still.
    Hiccup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Kill,
    Freeze,
    /// Bytes are held back, and arrive late.
    Stall(Peer),
    /// Bytes are held back, then dropped with their connections.
    Cut(Peer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Nats,
    Redis,
    Postgres,
    App,
}

impl Fault {
    /// Whether it can come between this worker's call to the application and the verdict in Redis.
    /// Nothing that befalls NATS, an ingest or another worker can.
    pub fn can_hide_outcome_from(self, worker: usize) -> bool {
        match self {
            Self::Worker(victim, _) if victim != worker => false,
            Self::Worker(_, Harm::Stall(peer) | Harm::Cut(peer)) => {
                matches!(peer, Peer::Redis | Peer::App)
            }
            Self::Worker(..) | Self::KillRedis | Self::Hiccup => true,
            _ => false,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Worker(_, Harm::Stall(_)) | Self::Ingest(_, Harm::Stall(_)) => "link stalled",
            Self::Worker(_, Harm::Cut(_)) | Self::Ingest(_, Harm::Cut(_)) => "link cut",
            Self::Worker(_, Harm::Kill) => "worker killed",
            Self::Worker(_, Harm::Freeze) => "worker frozen",
            Self::Ingest(_, Harm::Kill) => "ingest killed",
            Self::Ingest(_, Harm::Freeze) => "ingest frozen",
            Self::KillNats => "NATS killed",
            Self::FreezeNats => "NATS frozen",
            Self::KillRedis => "Redis killed",
            Self::WipeRedis => "Redis wiped",
            Self::CrashPostgres => "PostgreSQL crashed",
            Self::Flap(_) => "destination flapping",
            Self::Hiccup => "hiccup",
        }
    }

    /// Faults overlap freely, except on one victim.
    fn shares_victim_with(self, other: Self) -> bool {
        use Fault::*;
        match (self, other) {
            (Worker(a, _), Worker(b, _)) | (Ingest(a, _), Ingest(b, _)) => a == b,
            (KillNats | FreezeNats, KillNats | FreezeNats)
            | (KillRedis | WipeRedis, KillRedis | WipeRedis)
            | (Flap(_), Flap(_)) => true,
            _ => self == other,
        }
    }

    /// A worker's freezes and stalls mostly outlast the timeout, so that its events are taken over.
    fn length(self, rng: &mut Rng) -> Duration {
        Duration::from_millis(match self {
            Self::WipeRedis => 0,
            Self::Worker(_, Harm::Freeze | Harm::Stall(_)) => rng.u64(2500..7000),
            Self::FreezeNats | Self::Flap(_) | Self::Ingest(..) => rng.u64(500..5000),
            _ => rng.u64(100..2500),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Begin(Fault),
    Heal(Fault),
}

/// Steps with their times, in order. Dealt from a deck, so that even a short run meets most kinds.
pub fn plan(seed: u64, length: Duration) -> Vec<(Duration, Step)> {
    let mut rng = Rng::with_seed(seed);
    let (mut steps, mut cards) = (Vec::new(), Vec::new());
    let mut active: Vec<(Fault, Duration)> = Vec::new();
    let mut now = Duration::from_secs(1);
    while now < length {
        active.retain(|(_, end)| *end >= now);
        if cards.is_empty() {
            cards = deck(&mut rng);
        }
        let is_free = |card: &Fault| !active.iter().any(|(on, _)| on.shares_victim_with(*card));
        if let Some(position) = cards.iter().position(is_free) {
            let fault = cards.remove(position);
            let end = now + fault.length(&mut rng);
            active.push((fault, end));
            steps.extend([(now, Step::Begin(fault)), (end, Step::Heal(fault))]);
        }
        now += Duration::from_millis(rng.u64(100..2500));
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

fn deck(rng: &mut Rng) -> Vec<Fault> {
    use {Fault::*, Harm::*};
    let mut cards = vec![KillNats, FreezeNats, KillRedis, WipeRedis, CrashPostgres];
    cards.push(Flap([500, 503, 504][rng.usize(..3)]));
    let links = [Peer::Nats, Peer::Redis, Peer::Postgres, Peer::App];
    let harms = links.into_iter().flat_map(|peer| [Stall(peer), Cut(peer)]);
    for harm in harms.chain([Kill, Kill, Freeze, Freeze]) {
        cards.push(Worker(rng.usize(..WORKERS), harm));
    }
    for harm in [Kill, Freeze, Stall(Peer::Nats), Cut(Peer::Nats)] {
        cards.push(Ingest(rng.usize(..INGESTS), harm));
    }
    rng.shuffle(&mut cards);
    cards
}
