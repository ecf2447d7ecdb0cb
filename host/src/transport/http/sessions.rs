//! The sessions of clients that send `initialize`, indexed by their secret ids.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::HttpError;
use super::auth::Principal;
use super::limits::build_limit_error;
use crate::model::{User, generate_random_token};
use crate::protocol::{ClientSender, Session};

pub struct SessionTable {
    max_sessions: usize,
    idle_timeout: Duration,
    entries: RwLock<HashMap<String, Arc<SessionEntry>>>,
    is_closed: AtomicBool,
}

pub struct SessionEntry {
    pub session: Arc<Session>,
    /// For HTTP+SSE, the stream that carries every message from the server.
    pub sse_sender: Option<Arc<dyn ClientSender>>,
    last_use_time: Mutex<Instant>,
    /// The principal whose token authorizes the change notifications, and the guard that stops them.
    notifications: Mutex<Option<(Arc<Principal>, DropGuard)>>,
}

/// Marks a session as in use, so that it neither expires nor is evicted.
pub struct SessionLease(Arc<SessionEntry>);

impl SessionTable {
    pub fn new(max_sessions: usize, idle_timeout: Duration) -> Self {
        Self { max_sessions, idle_timeout, entries: RwLock::default(), is_closed: false.into() }
    }

    pub fn count_sessions(&self) -> usize {
        self.entries.read().len()
    }

    /// Returns the id of the new session.
    pub fn add_session(
        &self,
        session: Arc<Session>,
        sse_sender: Option<Arc<dyn ClientSender>>,
    ) -> Result<(String, SessionLease), HttpError> {
        let (last_use_time, notifications) = (Instant::now().into(), Mutex::default());
        let entry = Arc::new(SessionEntry { session, sse_sender, last_use_time, notifications });
        let (id, entries) = (generate_random_token(), &mut *self.entries.write());
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping. Try again later."));
        }
        if entries.len() >= self.max_sessions {
            let evicted_id = select_session_to_evict(entries)
                .ok_or_else(|| build_limit_error(&Value::Null, "sessions", self.max_sessions))?;
            entries.remove(&evicted_id);
        }
        entries.insert(id.clone(), entry.clone());
        Ok((id, SessionLease(entry)))
    }

    /// Another user's session is reported as not found.
    pub fn find_session(&self, id: &str, principal: &Principal) -> Result<SessionLease, HttpError> {
        let entry = self.entries.read().get(id).filter(|entry| entry.user() == principal.user()).cloned();
        let message = "The session has ended, or belongs to another replica. Open a new one with `initialize`.";
        entry.map(SessionLease).ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, message))
    }

    /// Removes the session and cancels its requests.
    pub fn abort_session(&self, id: &str) {
        let entry = self.entries.write().remove(id);
        if let Some(entry) = entry {
            entry.session.abort();
        }
    }

    /// Running calls continue, and each stream ends with its last call.
    pub fn close_all_sessions(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        let entries = std::mem::take(&mut *self.entries.write());
        entries.values().for_each(|entry| entry.session.close());
    }

    pub async fn expire_idle_sessions(&self) {
        let is_expired = |entry: &_| get_idle_start_time(entry).is_some_and(|time| time.elapsed() >= self.idle_timeout);
        loop {
            tokio::time::sleep((self.idle_timeout / 4).min(Duration::from_mins(1))).await;
            // Collected, so that the sessions are dropped after the lock is released.
            let _expired: Vec<_> = self.entries.write().extract_if(|_, entry| is_expired(entry)).collect();
        }
    }
}

/// Returns `None` for a session that is in use.
fn get_idle_start_time(entry: &Arc<SessionEntry>) -> Option<Instant> {
    (Arc::strong_count(entry) == 1 && entry.sse_sender.is_none()).then(|| *entry.last_use_time.lock())
}

/// Returns the id of the longest-idle session of the user with the most idle sessions, so that one user cannot evict
/// the sessions of the others.
fn select_session_to_evict(entries: &HashMap<String, Arc<SessionEntry>>) -> Option<String> {
    let mut idle_by_user: HashMap<&User, (usize, (Instant, &String))> = HashMap::new();
    for (id, entry) in entries {
        if let Some(idle_start) = get_idle_start_time(entry) {
            let (count, oldest) = idle_by_user.entry(entry.user()).or_insert((0, (idle_start, id)));
            (*count, *oldest) = (*count + 1, (idle_start, id).min(*oldest));
        }
    }
    let (_, (_, id)) = idle_by_user.into_values().max_by_key(|&(count, oldest)| (count, Reverse(oldest)))?;
    Some(id.clone())
}

impl SessionEntry {
    fn user(&self) -> &User {
        &self.session.view().user
    }

    /// Sends change notifications to `sender` instead of any earlier one, until the token of `principal` expires or the
    /// returned token is cancelled.
    pub fn start_notifications(&self, sender: Arc<dyn ClientSender>, principal: &Arc<Principal>) -> CancellationToken {
        let cancellation = CancellationToken::new();
        *self.notifications.lock() = Some((principal.clone(), cancellation.clone().drop_guard()));
        let notifications = self.session.clone().send_change_notifications(sender, principal.scopes.clone());
        let principal = principal.clone();
        tokio::spawn(cancellation.clone().run_until_cancelled_owned(async move {
            tokio::select! { () = notifications => {}, () = principal.wait_for_expiry() => {} }
        }));
        cancellation
    }

    pub fn is_notifying(&self, principal: &Arc<Principal>) -> bool {
        self.notifications.lock().as_ref().is_some_and(|(recipient, _)| Arc::ptr_eq(recipient, principal))
    }
}

impl Deref for SessionLease {
    type Target = SessionEntry;

    fn deref(&self) -> &SessionEntry {
        &self.0
    }
}

impl Drop for SessionLease {
    fn drop(&mut self) {
        *self.last_use_time.lock() = Instant::now();
    }
}
