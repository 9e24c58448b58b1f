//! Slack's incoming webhooks, with their limits, over TLS.

use crate::prelude::*;

/// Private, so that a Slack URL can be had only from [`Slack::url`].
const HOST: &str = "hooks.slack.com";
const RESOLVE: &str = "SETLINE_EGRESS_RESOLVE";

pub struct Slack {
    pub receiver: Receiver,
    authority: Authority,
}

impl Slack {
    pub async fn start() -> Self {
        let authority = Authority::generate();
        let receiver = Receiver::start_tls(&authority, HOST).await;
        receiver.script(Self::judge);
        Self { receiver, authority }
    }

    /// Sends Slack's name, and a look-alike, to this mock.
    pub fn serving(&self, builder: Builder) -> Builder {
        builder.env(RESOLVE, self.overrides()).env("SETLINE_EGRESS_CA_FILE", self.authority.pem_file().display())
    }

    fn overrides(&self) -> String {
        format!("{HOST}={0},{HOST}.example.test={0}", self.receiver.address())
    }

    /// Fails the test if any process could take the URL to the real Slack.
    pub fn url(&self, setline: &Setline) -> String {
        let running = setline.ingests.iter().chain(&setline.dispatchers).map(|node| &node.settings);
        for settings in running.chain([&setline.settings]) {
            assert_eq!(settings.get(RESOLVE), Some(&self.overrides()), "start Setline through `Slack::serving`");
        }
        format!("https://{HOST}/services/T0AAAAAAA/B0BBBBBBB/pathT0kenXq7")
    }

    pub async fn channel(&self, setline: &Setline, fields: Value) -> String {
        new_channel(&setline.api, with(json!({"type": "slack", "url": self.url(setline)}), fields)).await
    }

    pub fn judge(request: &Received) -> Answer {
        let message = request.json();
        let fits = |text: &Value, limit| (1..=limit).contains(&text.as_str().unwrap_or("").encode_utf16().count());
        let valid = |block: &Value| match (text(&block["type"]), text(&block["text"]["type"])) {
            ("header", "plain_text") => fits(&block["text"]["text"], 150),
            ("section", "plain_text" | "mrkdwn") => fits(&block["text"]["text"], 3_000),
            _ => false,
        };
        let blocks = message["blocks"].as_array().unwrap();
        if request.header("content-type") != "application/json" || !fits(&message["text"], 4_000) {
            Answer::status(400).body("invalid_payload")
        } else if blocks.len() > 50 || !blocks.iter().all(valid) {
            Answer::status(400).body("invalid_blocks")
        } else {
            Answer::ok().body("ok")
        }
    }
}
