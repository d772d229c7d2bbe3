//! The one path from every way in to a server.
//!
//! A tool call goes through these steps, whoever makes it:
//!
//! 1. [`Calls::begin`] starts its record.
//! 2. [`Target::find`] takes the session's way to the server, and applies the rules and pins.
//! 3. [`Calls::authorize`] gets the user's consent to the final arguments, if a rule asks for it.
//! 4. [`send`] consumes what that returned.
//!
//! Other requests need no permission, and take [`Calls::forward`].

mod authorize;
mod calls;
mod choices;
mod confirmation;
mod pending;
mod record;
mod send;
mod subscription;

pub use authorize::{Clock, Target, Terms, Unlisted};
pub use calls::Calls;
pub use choices::Choices;
pub use pending::{Answer, PendingCall};
pub use record::CallRecorder;
pub use send::send;
pub use subscription::{Subscription, subscribe};
