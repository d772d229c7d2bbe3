//! The bounded queue on which events reach the stats actor.
//!
//! Events do not use the actor's mailbox, which has no bound and would wake the actor for each.

use parking_lot::Mutex;

use super::event::Event;
use crate::base::limits;

#[derive(Default)]
pub(super) struct EventQueue(Mutex<Vec<Event>>);

impl EventQueue {
    /// Adds an event, or drops it if the queue is full. Returns true if it starts a new batch.
    pub fn push(&self, event: Event) -> bool {
        let mut events = self.0.lock();
        let starts_batch = events.is_empty();
        if events.len() < limits::UNWRITTEN_EVENTS {
            events.push(event);
        }
        starts_batch
    }

    /// Takes every waiting event, oldest first.
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.lock())
    }
}
