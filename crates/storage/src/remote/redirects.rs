//! Where each file's redirects led, so that its parts cost one request each, and that not to the
//! host that counts them.
//!
//! Only parts of a known version are read this way, so a kept redirect cannot lead to other data.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use headrace_engine::Result;
use headrace_engine::sync::Mutex;
use http::Method;
use object_store::client::HttpResponse;
use url::Url;

use super::failure::Failure;
use super::request::Route;
use super::store::Store;
use crate::stat::Stat;

const MOST_FILES: usize = 8192;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Route>>>>;

#[derive(Default)]
pub struct Redirects(Mutex<HashMap<(Url, Stat), Slot>>);

impl Redirects {
    fn slot(&self, url: &Url, stat: Stat) -> Slot {
        let mut slots = self.0.lock();
        if slots.len() >= MOST_FILES {
            slots.clear();
        }
        slots.entry((url.clone(), stat)).or_default().clone()
    }

    /// One request at a time finds the way, and finds it again once it has expired.
    pub async fn get(
        &self,
        store: &dyn Store,
        (url, stat): (Url, Stat),
        range: Option<Range<u64>>,
    ) -> Result<(Route, HttpResponse), Failure> {
        let (slot, mut expired) = (self.slot(&url, stat), None::<Arc<Route>>);
        loop {
            let mut held = slot.lock().await;
            held.take_if(|kept| expired.as_ref().is_some_and(|old| Arc::ptr_eq(old, kept)));
            let Some(kept) = held.clone() else {
                let mut route = Route::to(url.clone());
                let sent = route.send(store, Method::GET, range).await;
                // After a failure, those who wait try side by side, and not each in its turn.
                *held = Some(Arc::new(route.clone()));
                return Ok((route, sent?));
            };
            drop(held);
            let mut route = Route::clone(&kept);
            let sent = route.send(store, Method::GET, range.clone()).await;
            let has_served = sent.as_ref().is_ok_and(|response| response.status().is_success());
            if has_served || !route.is_redirected() || expired.is_some() {
                if !kept.is_redirected() && has_served && route.is_redirected() {
                    *slot.lock().await = Some(Arc::new(route.clone()));
                }
                return Ok((route, sent?));
            }
            expired = Some(kept);
        }
    }
}
