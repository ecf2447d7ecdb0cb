//! The revisions of MCP. Each has what those before it have, unless the code says otherwise.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    /// The first without a handshake: each request describes its client, and the server sends no requests.
    Jul2026,
}

impl Revision {
    pub const NEWEST_FIRST: [Self; 5] = [Self::Jul2026, Self::Nov2025, Self::Jun2025, Self::Mar2025, Self::Nov2024];

    pub fn as_str(self) -> &'static str {
        ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"][self as usize]
    }

    pub fn parse(date: &str) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.as_str() == date)
    }

    pub fn is_stateless(self) -> bool {
        self >= Self::Jul2026
    }

    /// Returns the revision to offer a client whose `initialize` names `requested`.
    pub fn negotiate(requested: &str) -> Self {
        Self::parse(requested).filter(|revision| !revision.is_stateless()).unwrap_or(Self::Nov2025)
    }
}
