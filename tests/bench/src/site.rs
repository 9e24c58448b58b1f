//! One workload's users and channels on one target.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    receiver::Receiver,
    tally::Audience,
    target::Target,
    workload::{Manner, Workload},
};

pub struct Site<'a> {
    pub target: &'a dyn Target,
    pub workload: Workload,
    pub name: String,
}

impl<'a> Site<'a> {
    pub fn new(target: &'a dyn Target, workload: Workload) -> Self {
        Self { target, workload, name: format!("bench-{:08x}", rand::random::<u32>()) }
    }

    pub async fn create_users(&self) -> Result<()> {
        let Self { target, workload, name } = self;
        let mut connection = target.api().connection();
        for call in target.open_site(name, workload.rule) {
            connection.call(call).await?;
        }
        target.api().call_all((0..workload.users).map(|user| target.create_user(name, user))).await
    }

    /// Returns how long it took.
    pub async fn create_channels(&self, receiver: &Receiver) -> Result<Duration> {
        let Self { target, workload, name } = self;
        let calls = (0..workload.users * workload.channels_each).map(|channel| {
            target.create_channel(
                name,
                channel / workload.channels_each,
                receiver.destination(workload.sink, channel),
                workload,
            )
        });
        let began = Instant::now();
        target.api().call_all(calls).await?;
        Ok(began.elapsed())
    }

    pub fn audience(&self, manner: Manner) -> Audience {
        Audience { users: 0..self.workload.users, channels_each: self.workload.channels_each, manner }
    }

    pub async fn delete(self) -> Result<()> {
        self.target.api().call_all(self.target.close_site(&self.name, self.workload.users)).await
    }
}
