//! What is known of each host: whether it has asked for a pause, and whether its connections are kept.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use headrace_engine::sync::Mutex;
use http::{HeaderMap, StatusCode};

/// How long a connection is kept unused.
pub const IDLE: Duration = Duration::from_secs(20);
/// Connections are kept to only so many hosts, since a list of links may name thousands.
const MOST_KEPT: usize = 6;

#[derive(Default)]
pub struct Hosts {
    /// When each may be asked again.
    paused: Mutex<HashMap<String, Instant>>,
    /// When each was last asked.
    kept: Mutex<HashMap<String, Instant>>,
}

impl Hosts {
    pub fn pause_left(&self, host: &str) -> Duration {
        let until = self.paused.lock().get(host).copied();
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Holds back every request to `host`, and says whether that is news.
    pub fn pause(&self, host: &str, pause: Duration) -> bool {
        let (now, mut paused) = (Instant::now(), self.paused.lock());
        paused.retain(|_, until| *until > now);
        let earlier = paused.get(host).copied();
        paused.insert(host.into(), earlier.unwrap_or(now).max(now + pause));
        earlier.is_none()
    }

    pub fn keeps_connection(&self, host: &str) -> bool {
        let (now, mut kept) = (Instant::now(), self.kept.lock());
        if let Some(last) = kept.get_mut(host) {
            *last = now;
            return true;
        }
        kept.retain(|_, last| now - *last < IDLE);
        kept.len() < MOST_KEPT && kept.insert(host.into(), now).is_none()
    }
}

/// The pause that a reply asks for, in `Retry-After` or, as the Hugging Face Hub does, `RateLimit`.
pub fn asked_pause(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let until = |date| {
        // By the server's own clock, if it gives that.
        let now = header("date").and_then(|now| httpdate::parse_http_date(now).ok());
        httpdate::parse_http_date(date).ok()?.duration_since(now.unwrap_or(SystemTime::now())).ok()
    };
    let pause = match (status.as_u16(), header("retry-after")) {
        (429 | 503, Some(after)) => seconds(after).or_else(|| until(after)),
        (429, None) => {
            let mut fields = header("ratelimit")?.split([';', ',']);
            fields.find_map(|field| seconds(field.trim().strip_prefix("t=")?))
        }
        _ => None,
    };
    pause.filter(|pause| !pause.is_zero())
}
