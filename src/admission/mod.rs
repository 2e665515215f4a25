//! An AdmissionReview in, a response out.

mod request;
mod response;

pub use request::{NotAReview, Review, ServiceRequest, Subject};
pub use response::{Refusal, Response};
