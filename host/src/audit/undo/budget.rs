//! Predicts which of the contents that an undo replaces fit in its own journal.

use std::collections::HashSet;

use crate::audit::journal::{Journal, MAX_JOURNAL_CONTENT_BYTES};
use crate::audit::snapshot::FileFingerprint;
use crate::model::Digest;

pub struct UndoContentBudget {
    remaining_bytes: u64,
    saved_digests: HashSet<Digest>,
}

impl UndoContentBudget {
    /// A resumed undo continues the journal `incomplete_undo`, whose whole length counts as used.
    pub fn new(incomplete_undo: Option<&Journal>) -> Self {
        let used_bytes = incomplete_undo.map_or(0, Journal::valid_byte_length);
        Self { remaining_bytes: MAX_JOURNAL_CONTENT_BYTES.saturating_sub(used_bytes), saved_digests: HashSet::new() }
    }

    /// Returns false if the journal cannot keep an entry with this fingerprint.
    pub fn try_reserve(&mut self, fingerprint: &FileFingerprint) -> bool {
        match fingerprint {
            FileFingerprint::Absent | FileFingerprint::Directory | FileFingerprint::Symlink { .. } => true,
            FileFingerprint::File { digest, .. } if self.saved_digests.contains(digest) => true,
            FileFingerprint::File { size, digest, .. } if *size <= self.remaining_bytes => {
                self.remaining_bytes -= size;
                self.saved_digests.insert(*digest);
                true
            }
            FileFingerprint::File { .. } | FileFingerprint::UnhashedFile { .. } | FileFingerprint::Special => false,
        }
    }
}
