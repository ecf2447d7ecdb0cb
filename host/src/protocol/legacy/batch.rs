//! JSON-RPC batches, which only revision 2025-03-26 has.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::{join_all, ready};
use serde_json::Value;

use crate::call::OAuthScopes;
use crate::protocol::{ClientSender, MAX_MESSAGE_SIZE, Message, PendingReply, Reply, Revision, RpcError, Session};

impl Session {
    pub(in crate::protocol) fn receive_batch(
        self: &Arc<Self>,
        members: Vec<Result<Message, Reply>>,
        sender: &Arc<dyn ClientSender>,
        scopes: &OAuthScopes,
    ) -> Option<PendingReply> {
        if self.revision() != Some(Revision::Mar2025) {
            let error = RpcError::invalid_request("Only revision 2025-03-26 has batches; send one message at a time.");
            return Some(ready(Some(Reply::error(&Value::Null, error))).boxed());
        }
        let total_size = Arc::new(AtomicUsize::new(0));
        let receive_member = |member| match member {
            Ok(message) => {
                let id = if let Message::Request(request) = &message { request.id.clone() } else { Value::Null };
                let total_size = total_size.clone();
                let enforce_limit = move |reply: Reply| match total_size.fetch_add(reply.json.len(), Ordering::Relaxed)
                {
                    ..MAX_MESSAGE_SIZE => reply,
                    _ => Reply::error(
                        &id,
                        RpcError::invalid_request("The batch's replies are too large; send fewer at once."),
                    ),
                };
                Some(self.receive_message(message, sender, scopes)?.map(|reply| reply.map(enforce_limit)).boxed())
            }
            Err(error_reply) => Some(ready(Some(error_reply)).boxed()),
        };
        let pending: Vec<_> = members.into_iter().filter_map(receive_member).collect();
        (!pending.is_empty()).then(|| join_all(pending).map(join_batch_replies).boxed())
    }
}

/// Returns `None` if no member has a reply.
fn join_batch_replies(replies: Vec<Option<Reply>>) -> Option<Reply> {
    let members: Vec<_> = replies.into_iter().flatten().map(|reply| reply.json).collect();
    (!members.is_empty()).then(|| Reply { json: [&b"["[..], &members.join(&b','), b"]"].concat(), error: None })
}
