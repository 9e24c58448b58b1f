//! Turns many callers' single requests into one call. A batch is whatever is waiting when the
//! last one ends, so an idle system adds no delay.

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

/// A full batch gains nothing by waiting, so it may start beside others, up to this many in all.
const AT_ONCE: usize = 3;

pub struct Batcher<Request, Answer> {
    queue: mpsc::Sender<(Request, oneshot::Sender<Answer>)>,
}

#[derive(Debug)]
pub struct Overloaded;

impl<Request: Send + 'static, Answer: Send + 'static> Batcher<Request, Answer> {
    /// `serve` answers each request, in order. A batch closes once its requests' `share`s reach 1.
    pub fn spawn<Serve>(
        waiting: usize,
        share: fn(&Request) -> f32,
        mut serve: impl FnMut(Vec<Request>) -> Serve + Send + 'static,
    ) -> Self
    where
        Serve: Future<Output = Vec<Answer>> + Send + 'static,
    {
        let (queue, mut incoming) = mpsc::channel::<(Request, oneshot::Sender<Answer>)>(waiting);
        tokio::spawn(async move {
            let mut running = JoinSet::new();
            while let Some(first) = incoming.recv().await {
                let mut filled = share(&first.0);
                let mut batch = vec![first];
                while running.len() >= if filled < 1.0 { 1 } else { AT_ONCE } {
                    tokio::select! {
                        biased;
                        _ = running.join_next() => {}
                        Some(next) = incoming.recv(), if filled < 1.0 => {
                            filled += share(&next.0);
                            batch.push(next);
                        }
                    }
                }
                while filled < 1.0
                    && let Ok(next) = incoming.try_recv()
                {
                    filled += share(&next.0);
                    batch.push(next);
                }
                let (requests, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                let answers = serve(requests);
                running.spawn(async move {
                    for (caller, answer) in callers.into_iter().zip(answers.await) {
                        let _ = caller.send(answer);
                    }
                });
            }
        });
        Self { queue }
    }

    pub async fn ask(&self, request: Request) -> Result<Answer, Overloaded> {
        let (caller, answer) = oneshot::channel();
        self.queue.try_send((request, caller)).map_err(|_| Overloaded)?;
        answer.await.map_err(|_| Overloaded)
    }
}
