//! Noticing that the config or a secret's file has changed.
//!
//! It compares contents, which works alike for a rename, a swapped symbolic link and a mounted
//! folder that sends no notifications.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hookonce_core::id::framed_hash;

const SETTLE: Duration = Duration::from_secs(1);
/// Half of a file can be a valid config, and one that would turn events away.
const SETTLE_IF_SHORTER: Duration = Duration::from_secs(5);

/// Each file's length and hash, if it can be read.
type Contents = BTreeMap<PathBuf, Option<(usize, [u8; 32])>>;

#[derive(Default)]
pub struct Watch {
    loaded: Contents,
    /// Of the config in force, which a rejected one does not replace.
    applied: Contents,
    changed: Option<(Contents, Instant)>,
}

impl Watch {
    /// From now on these files, and no others.
    pub fn follow(&mut self, files: BTreeSet<PathBuf>) {
        self.loaded.retain(|path, _| files.contains(path));
        for path in files {
            self.loaded.entry(path).or_insert_with_key(|path| look(path));
        }
    }

    /// Call it before the files are read, so that a write in between counts as a change.
    pub fn mark_loaded(&mut self) {
        (self.loaded, self.changed) = (self.contents(), None);
    }

    pub fn mark_applied(&mut self) {
        self.applied = self.loaded.clone();
    }

    /// Whether a file has changed, and all have stood still since for long enough.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let contents = self.contents();
        let since =
            self.changed.take().filter(|(seen, _)| *seen == contents).map_or(now, |(_, at)| at);
        if contents == self.loaded {
            return false;
        }
        let length = |file: &Option<(usize, _)>| file.map(|(length, _)| length);
        let is_shorter = contents
            .iter()
            .any(|(path, file)| length(file) < self.applied.get(path).and_then(length));
        self.changed = Some((contents, since));
        now - since >= if is_shorter { SETTLE_IF_SHORTER } else { SETTLE }
    }

    fn contents(&self) -> Contents {
        self.loaded.keys().map(|path| (path.clone(), look(path))).collect()
    }
}

fn look(path: &Path) -> Option<(usize, [u8; 32])> {
    crate::diff::read(path).map(|bytes| (bytes.len(), framed_hash([&*bytes])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_due_once_it_has_stood_still_and_a_shorter_file_waits_longer() {
        let (file, start) = (tempfile::NamedTempFile::new().unwrap(), Instant::now());
        std::fs::write(&file, "one two").unwrap();
        let mut watch = Watch::default();
        watch.follow([file.path().into()].into());
        watch.mark_applied();
        let mut is_due = |text: &str, second| {
            std::fs::write(&file, text).unwrap();
            watch.is_due(start + Duration::from_secs(second))
        };
        assert!(!is_due("one two", 0) && !is_due("one two", 9));
        assert!(!is_due("one", 10) && !is_due("one", 14));
        assert!(!is_due("one two three", 15) && is_due("one two three", 16));
        assert!(!is_due("one", 20) && is_due("one", 25));
        watch.mark_loaded();
        assert!(!watch.is_due(start + Duration::from_secs(99)));

        // Longer than the one that was rejected, but still shorter than the one in force.
        std::fs::write(&file, "one t").unwrap();
        let due = [100, 104, 105].map(|second| watch.is_due(start + Duration::from_secs(second)));
        assert_eq!(due, [false, false, true]);
    }
}
