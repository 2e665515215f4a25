//! Who holds which node port or address, and which one a write gets. No I/O: the clock and the dice are arguments.
//! `docs/protocol.md` explains why it works.
//!
//! | Word | Meaning |
//! |---|---|
//! | stream | The watch of all Services: the one order that every replica agrees on |
//! | position | A place in the stream |
//! | key | A node port, a cluster IP, or one Service's balancer addresses. What is said of ports holds for each |
//! | tenancy | One Service's hold on one key, which becomes a reservation and then ends |
//! | record | The tenancies of one key. Its stored copy is a checkpoint, and copies merge |
//! | pin | Makes one Service's reservation of a port last, and come first, for good |
//! | ledger | Every record, as a fold over the stream |
//! | journal | The Service whose annotations replicas write, so that their words are in the stream |
//! | beat | One write to the journal. A replica that sees its own has seen all that came before |
//! | claim | The ports of a write in flight, sent with a beat. The earlier in the stream wins |
//! | probe | A create that must fail, and whose error says whether ports are free |
//!
//! [`Keeper`] is one replica's part: it is told what happens, and says what to do.

mod addresses;
mod claims;
pub mod journal;
mod keeper;
mod key;
mod ledger;
mod notice;
mod pick;
mod plan;
mod probes;
mod recall;
mod record;
mod request;
mod reviews;
mod saves;
mod succession;
mod tenancy;
mod time;
pub mod timing;
mod usage;

pub use addresses::{Former, describe_address_loss};
pub use keeper::{Action, Delivery, Keeper};
pub use key::Key;
pub use ledger::{Entry, How, Ledger, Sighting, Stored};
pub use notice::{Notice, Reason};
pub use recall::Recall;
pub use record::{Pin, Record, Unreadable, label};
pub use request::{Answer, Purpose, Request};
pub use reviews::{Ticket, Verdict};
pub use tenancy::{End, Tenancy};
pub use time::{Now, Position, Time};
pub use usage::{Balancer, PortUse, Usage};
