//! The operator's SMTP relay: its settings, its connections and what its answers mean.

use std::time::Duration;

use anyhow::{anyhow, bail};
use lettre::message::Mailbox;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::{AsyncSmtpTransportBuilder, PoolConfig};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use parking_lot::Mutex;
use setline_domain::report::{Report, Verdict};
use tokio::sync::Semaphore;
use tokio::time::timeout;

const CONNECTIONS: u32 = 16;
/// The longest wait for one of them. It comes on top of the channel's time-out, within the lease's margin.
const QUEUE_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, clap::Args)]
pub struct SmtpSettings {
    /// The relay for e-mail channels, as smtps://user:password@host or smtp://host:587?tls=required
    #[arg(long, env = "SETLINE_SMTP_URL", hide_env_values = true)]
    pub smtp_url: Option<String>,
    /// Who mail is from, as `Acme <notifications@example.com>`
    #[arg(long, env = "SETLINE_SMTP_FROM")]
    pub smtp_from: Option<String>,
}

pub struct Relay {
    pub from: Mailbox,
    settings: AsyncSmtpTransportBuilder,
    pool: Mutex<AsyncSmtpTransport<Tokio1Executor>>,
    turns: Semaphore,
}

impl Relay {
    /// `None` if the operator has set none.
    pub fn new(settings: &SmtpSettings, extra_roots: Vec<Vec<u8>>) -> anyhow::Result<Option<Self>> {
        let given = |setting: &Option<String>| {
            setting.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from)
        };
        let (url, from) = match (given(&settings.smtp_url), given(&settings.smtp_from)) {
            (Some(url), Some(from)) => (url, from),
            (None, None) => return Ok(None),
            _ => bail!("SETLINE_SMTP_URL and SETLINE_SMTP_FROM must be set together"),
        };
        let from =
            from.parse().map_err(|_| anyhow!("SETLINE_SMTP_FROM: must be like `Acme <notifications@example.com>`"))?;
        let settings = relay_settings(&url, extra_roots)
            .ok_or_else(|| anyhow!("SETLINE_SMTP_URL: must be like smtps://user:password@host"))?;
        Ok(Some(Self {
            from,
            pool: Mutex::new(settings.clone().build()),
            settings,
            turns: Semaphore::new(CONNECTIONS as usize),
        }))
    }

    pub async fn send(&self, mail: Message, patience: Duration) -> Report {
        let later = |hold, error| Report { hold: Some(hold), error, ..Report::failure(Verdict::Deferred, "") };
        let Ok(_turn) = timeout(QUEUE_WAIT, self.turns.acquire()).await else { return later(QUEUE_WAIT, None) };
        let pool = self.pool.lock().clone();
        let error = match timeout(patience, pool.send(mail)).await {
            Ok(Ok(answer)) => return Report::delivered(answer.code().into()),
            Ok(Err(error)) => error,
            Err(_) => {
                // The connection goes back to its pool in mid-conversation, so that pool cannot be trusted.
                *self.pool.lock() = self.settings.clone().build();
                return Report::failure(Verdict::Unreachable, "the mail server did not answer in time");
            }
        };
        let Some(status) = error.status().map(u16::from) else {
            return Report::failure(Verdict::Unreachable, format!("the mail server could not be used: {error}"));
        };
        let answered = format!("the mail server answered {status}");
        let report = match status {
            454 | 530 | 534 | 535 | 538 => {
                later(Duration::from_secs(30), Some(format!("{answered}; check the login in SETLINE_SMTP_URL")))
            }
            500.. => Report::failure(Verdict::Hopeless, answered),
            _ => Report::failure(Verdict::Failed, answered),
        };
        Report { status: Some(status), response: Some(error.to_string()), ..report }
    }
}

fn relay_settings(url: &str, extra_roots: Vec<Vec<u8>>) -> Option<AsyncSmtpTransportBuilder> {
    let mut url = url::Url::parse(url).ok()?;
    let local = matches!(url.host_str()?, "localhost" | "127.0.0.1" | "[::1]");
    // Left to itself, lettre would send the password in the clear.
    if url.scheme() == "smtp" && url.password().is_some() && url.query().is_none() && !local {
        url.set_query(Some("tls=required"));
    }
    let mut trust = TlsParameters::builder(url.host_str()?.to_owned());
    for der in extra_roots {
        trust = trust.add_root_certificate(Certificate::from_der(der).ok()?);
    }
    let tls = match (url.scheme(), url.query()) {
        ("smtps", _) => Tls::Wrapper(trust.build().ok()?),
        (_, None) => Tls::None,
        (_, Some("tls=opportunistic")) => Tls::Opportunistic(trust.build().ok()?),
        _ => Tls::Required(trust.build().ok()?),
    };
    let settings = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).ok()?;
    Some(settings.tls(tls).pool_config(PoolConfig::new().max_size(CONNECTIONS)))
}
