//! The one path from every way in to a server. Each call is checked and recorded here.

mod choices;
mod confirmation;
mod executor;
mod pending;
mod record;

pub use choices::Choices;
pub use executor::{BuiltInRunner, Call, Executor, name_task};
pub use pending::{Answer, PendingCall};
