//! The time by which the history is pruned. A clock that leaps ahead may be wrong, so this daemon
//! does not count the leap. The next one does, if the clock is still there.

use std::path::PathBuf;

use crate::base::files;
use crate::base::home::Home;

const LEAP_MS: i64 = 14 * 24 * 3600 * 1000;

pub(super) struct WaryClock {
    /// Has the time of the last reading.
    note: PathBuf,
    last: Option<i64>,
    doubted_ms: i64,
}

impl WaryClock {
    pub fn read(home: &Home) -> Self {
        let note = home.cache().join(format!("pruned-{}", home.daemon_id()));
        let last = files::read_text(&note)
            .ok()
            .and_then(|it| it.trim().parse().ok());
        Self {
            note,
            last,
            doubted_ms: 0,
        }
    }

    /// Takes the system's time, and returns the one to go by.
    pub fn now(&mut self, system: i64) -> i64 {
        let gap = system.saturating_sub(self.last.replace(system).unwrap_or(system));
        if !(0..LEAP_MS).contains(&gap) {
            self.doubted_ms = self.doubted_ms.saturating_add(gap).max(0);
        }
        let _ = files::write_cache(&self.note, system.to_string().as_bytes());
        system - self.doubted_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_counts_only_at_the_next_start() {
        let folder = tempfile::tempdir().unwrap();
        let start = || WaryClock::read(&Home::at(folder.path(), None));
        let year = 26 * LEAP_MS;
        assert_eq!(start().now(1000), 1000);
        let mut wrong = start();
        assert_eq!([wrong.now(year), wrong.now(year + 5)], [1000, 1005]);
        assert_eq!(start().now(2000), 2000);
        assert_eq!([start().now(year), start().now(year)], [2000, year]);
    }
}
