//! Mail through the operator's SMTP relay.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use async_trait::async_trait;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MessageBuilder, MultiPart};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::{AsyncSmtpTransportBuilder, PoolConfig};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use minijinja::HtmlEscape;
use parking_lot::Mutex;
use setline_domain::Problem;
use setline_domain::channel::{Channel, Secrets};
use setline_domain::policy::Format;
use setline_domain::problem::shortened;
use setline_domain::report::{Report, Verdict};
use setline_rules::Escape;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::{Confirmation, Destination, Letter, Sender, Traits, Transport};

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

pub struct Email(Option<Arc<Relay>>);

struct Relay {
    from: Mailbox,
    settings: AsyncSmtpTransportBuilder,
    pool: Mutex<AsyncSmtpTransport<Tokio1Executor>>,
    turns: Semaphore,
}

impl Email {
    pub fn new(settings: &SmtpSettings, extra_roots: Vec<Vec<u8>>) -> anyhow::Result<Self> {
        let given = |setting: &Option<String>| {
            setting.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from)
        };
        let (url, from) = match (given(&settings.smtp_url), given(&settings.smtp_from)) {
            (Some(url), Some(from)) => (url, from),
            (None, None) => return Ok(Self(None)),
            _ => bail!("SETLINE_SMTP_URL and SETLINE_SMTP_FROM must be set together"),
        };
        let from =
            from.parse().map_err(|_| anyhow!("SETLINE_SMTP_FROM: must be like `Acme <notifications@example.com>`"))?;
        let settings = relay_settings(&url, extra_roots)
            .ok_or_else(|| anyhow!("SETLINE_SMTP_URL: must be like smtps://user:password@host"))?;
        Ok(Self(Some(Arc::new(Relay {
            from,
            pool: Mutex::new(settings.clone().build()),
            settings,
            turns: Semaphore::new(CONNECTIONS as usize),
        }))))
    }

    fn relay(&self) -> Result<&Arc<Relay>, Problem> {
        self.0
            .as_ref()
            .ok_or_else(|| Problem::invalid("type", "e-mail needs the settings SETLINE_SMTP_URL and SETLINE_SMTP_FROM"))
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

fn address(text: &str) -> Result<Address, Problem> {
    let mailbox = text.trim().parse::<Mailbox>().ok().filter(|_| text.len() <= 320);
    let address =
        mailbox.and_then(|mailbox| Address::new(mailbox.email.user(), mailbox.email.domain().to_lowercase()).ok());
    // An IP address for a domain would aim the relay at a host of the customer's choice.
    let named = |address: &Address| matches!(url::Host::parse(address.domain()), Ok(url::Host::Domain(_)));
    address
        .filter(named)
        .ok_or_else(|| Problem::invalid("address", "must be one e-mail address, such as ada@example.com"))
}

#[async_trait]
impl Transport for Email {
    fn traits(&self) -> &'static Traits {
        &Traits {
            name: "email",
            fields: &["address"],
            max_rate: None,
            concurrency: 4,
            confirmation: Confirmation::AlsoIfUserMade,
        }
    }

    fn escape(&self) -> Escape {
        Escape::Plain
    }

    async fn accept(&self, text: &str) -> Result<Destination, Problem> {
        self.relay()?;
        let address = address(text)?.to_string();
        Ok(Destination { value: address.clone(), label: address })
    }

    fn compose(&self, letter: &Letter<'_>, _: Format, templated: Option<String>) -> String {
        templated.unwrap_or_else(|| letter.text().to_owned())
    }

    fn open(&self, channel: &Channel, secrets: &Secrets) -> Result<Box<dyn Sender>, Problem> {
        let relay = self.relay()?.clone();
        let no_links = || Problem::invalid("type", "the links in mail need the setting SETLINE_PUBLIC_URL on ingest");
        Ok(Box::new(MailSender {
            relay,
            to: address(&secrets.destination)?,
            links: format!(
                "{}/links/{}/{}",
                channel.public_url.as_ref().ok_or_else(no_links)?,
                channel.id,
                secrets.token
            ),
            timeout: channel.policy().timeout.duration(),
        }))
    }
}

struct MailSender {
    relay: Arc<Relay>,
    to: Address,
    links: String,
    timeout: Duration,
}

/// The text and HTML parts. Everything in them is text but the links, given as label and URL.
fn parts(title: &str, text: &str, links: &[(&str, String)]) -> MultiPart {
    // Some relays take a dot between bare carriage returns for the end of the mail.
    let [title, text] = [title, text].map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    let plain: String = links.iter().map(|(label, url)| format!("\n{label}: {url}\n")).collect();
    let anchors: String =
        links.iter().map(|(label, url)| format!("<p><a href=\"{}\">{label}</a></p>\n", HtmlEscape(url))).collect();
    let html = format!(
        "<!doctype html>\n<html><body style=\"font-family: system-ui, sans-serif; line-height: 1.5\">\n\
         <h2>{}</h2>\n<p style=\"white-space: pre-wrap\">{}</p>\n{anchors}</body></html>\n",
        HtmlEscape(&title),
        HtmlEscape(&text),
    );
    MultiPart::alternative_plain_html(format!("{title}\n\n{text}\n{plain}"), html)
}

fn header(name: &'static str, value: String) -> HeaderValue {
    HeaderValue::new(HeaderName::new_from_ascii_str(name), value)
}

impl MailSender {
    fn mail(&self, subject: &str) -> MessageBuilder {
        // A reader would decode `=?…?=` in a subject into any characters at all.
        let subject = shortened(subject, 200).replace(char::is_control, " ").replace("=?", "= ?");
        let mail = Message::builder().from(self.relay.from.clone()).to(self.to.clone().into()).subject(subject);
        mail.raw_header(header("Auto-Submitted", "auto-generated".into()))
    }

    async fn post(&self, mail: Result<Message, lettre::error::Error>) -> Report {
        let later = |hold, error| Report { hold: Some(hold), error, ..Report::failure(Verdict::Deferred, "") };
        let mail = match mail {
            Ok(mail) => mail,
            Err(error) => return Report::failure(Verdict::Hopeless, format!("the mail could not be made: {error}")),
        };
        let Ok(_turn) = timeout(QUEUE_WAIT, self.relay.turns.acquire()).await else { return later(QUEUE_WAIT, None) };
        let pool = self.relay.pool.lock().clone();
        let error = match timeout(self.timeout, pool.send(mail)).await {
            Ok(Ok(answer)) => return Report::delivered(answer.code().into()),
            Ok(Err(error)) => error,
            Err(_) => {
                // The connection goes back to its pool in mid-conversation, so that pool cannot be trusted.
                *self.relay.pool.lock() = self.relay.settings.clone().build();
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

#[async_trait]
impl Sender for MailSender {
    async fn send(&self, letter: &Letter<'_>, text: String) -> Report {
        let unsubscribe = format!("{}/unsubscribe", self.links);
        let links: Vec<_> = letter
            .link()
            .map(|url| ("Open", url.into()))
            .into_iter()
            .chain([("Unsubscribe", unsubscribe.clone())])
            .collect();
        let mail = self
            .mail(letter.title())
            .message_id(Some(format!("<{}@{}>", letter.id, self.relay.from.email.domain())))
            .raw_header(header("List-Unsubscribe", format!("<{unsubscribe}>")))
            .raw_header(header("List-Unsubscribe-Post", "List-Unsubscribe=One-Click".into()));
        self.post(mail.multipart(parts(letter.title(), &text, &links))).await
    }

    async fn ask_to_confirm(&self, channel: &Channel) -> Result<bool, String> {
        let title = format!("Confirm notifications from {}", channel.brand);
        let text =
            "Someone asked for notifications to be sent to this address. If you do not want them, ignore this mail.";
        let mail = self.mail(&title).message_id(None).multipart(parts(
            &title,
            text,
            &[("Confirm", format!("{}/confirm", self.links))],
        ));
        match self.post(mail).await {
            Report { verdict: Verdict::Delivered, .. } => Ok(false),
            Report { error, .. } => Err(error.unwrap_or_else(|| "the mail server is busy".into())),
        }
    }
}
