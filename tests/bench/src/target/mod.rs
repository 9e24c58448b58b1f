//! The systems under test. A target only spells out requests; the same code sends them to each.

mod setline;
mod svix;

pub use setline::{Setline, UserName};
pub use svix::Svix;

use crate::{
    api::{Api, Call},
    workload::{Rule, Workload},
};

/// A `site` is a name under which one workload's users and channels are kept apart from all others.
pub trait Target {
    fn name(&self) -> &'static str;

    fn api(&self) -> &Api;

    /// Why it cannot run this workload, if it cannot.
    fn objection(&self, workload: &Workload) -> Option<&'static str>;

    /// How the names start of the watched processes that work for this target and no other.
    fn own_processes(&self) -> &'static [&'static str];

    /// What must exist before any user does, in order.
    fn open_site(&self, site: &str, rule: Option<Rule>) -> Vec<Call>;

    fn create_user(&self, site: &str, user: u32) -> Call;

    fn create_channel(&self, site: &str, user: u32, destination: String, workload: &Workload) -> Call;

    /// Where one `{"eventType", "payload"}` is posted.
    fn publish_path(&self, site: &str, user: u32) -> String;

    /// Deletes every channel of the site.
    fn close_site(&self, site: &str, users: u32) -> Vec<Call>;

    /// The way to batches, AMQP and replay, which only Setline has.
    fn as_setline(&self) -> Option<&Setline> {
        None
    }
}
