//! What the dispatchers say about their share of the work.

use crate::api::client;
use crate::node::Node;
use crate::setline::Setline;
use crate::wait::eventually;

const SHARDS: usize = 256;

impl Node {
    /// The value of a metric that has no labels.
    pub async fn gauge(&self, name: &str) -> usize {
        let page = client().get(format!("{}/metrics", self.url())).send().await.unwrap().text().await.unwrap();
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
    }
}

impl Setline {
    /// Waits until `dispatchers` own every shard between them, and none has two more than another.
    pub async fn wait_for_even_shares(&self) {
        eventually("the dispatchers to share the shards evenly", async || {
            let mut shares = Vec::new();
            for dispatcher in &self.dispatchers {
                shares.push(dispatcher.gauge("setline_shards").await);
            }
            let even = shares.iter().max()? - shares.iter().min()? <= 1;
            (even && shares.iter().sum::<usize>() == SHARDS).then_some(())
        })
        .await;
    }

    /// Starts a dispatcher and stops the oldest, as a rolling restart does.
    pub async fn replace_dispatcher(&mut self) {
        self.add_dispatcher().await;
        self.dispatchers.remove(0).stop().await;
        self.wait_for_even_shares().await;
    }
}
