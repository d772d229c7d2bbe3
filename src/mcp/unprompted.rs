//! In direct mode, passes on what a server says outside any call, such as its log while idle.

use std::sync::Arc;

use tokio::sync::broadcast::error::RecvError;

use super::outbox::Outbox;
use crate::downstream::Connection;
use crate::session::Session;
use crate::wire::{self, Notification};

/// Relays the notifications of whichever connection the session used last. Never returns.
pub(super) async fn relay_unprompted(session: &Session, outbox: &Outbox) {
    let mut connections = session.connections();
    loop {
        let connection = connections.borrow_and_update().upgrade();
        tokio::select! {
            () = relay(connection, session, outbox) => {}
            _ = connections.changed() => continue,
        }
        let _ = connections.changed().await;
    }
}

/// Relays one connection's notifications until it ends.
async fn relay(connection: Option<Arc<Connection>>, session: &Session, outbox: &Outbox) {
    let Some(mut notifications) = connection.map(|it| it.unprompted_notifications()) else {
        return;
    };
    loop {
        let (method, params) = match notifications.recv().await {
            Ok(notification) => notification,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let is_log = method.parse() == Ok(Notification::Log);
        let level = wire::str_field(&params, "level");
        if !is_log || wire::is_log_wanted(level, session.log_level().as_deref()) {
            outbox.notify(&method, params).await;
        }
    }
}
