//! A server's URL.

use crate::Refusal;
use crate::text::quoted;
use tungstenite::http::Uri;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub is_secure: bool,
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// Host, port and any path that a proxy puts the gateway under, without a last slash.
    rest: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Refusal> {
        // The URL may hold a password, so the message does not quote it.
        if url.contains('@') {
            return Err(Refusal::request(
                "--server takes no user or password: put the key in JAILD_KEY",
            ));
        }
        let invalid = |problem: &str| {
            let (url, example) =
                (quoted(url.split('?').next().unwrap_or(url)), "https://HOST:PORT");
            Refusal::request(format!("the server {url} {problem}: write it as {example}"))
        };
        let uri: Uri = url.trim().parse().map_err(|_| invalid("is no URL"))?;
        let is_secure = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(invalid("starts with neither http:// nor https://")),
        };
        let authority = uri.authority().filter(|it| !it.host().is_empty());
        let authority = authority.ok_or_else(|| invalid("names no host"))?;
        if uri.query().is_some() {
            return Err(invalid("has a query"));
        }
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() != authority.host() => {
                return Err(invalid("has a bad port"));
            }
            None if is_secure => 443,
            None => 80,
        };
        let host = authority.host().trim_matches(['[', ']']).into();
        let rest = format!("{authority}{}", uri.path().trim_end_matches('/'));
        Ok(Self { is_secure, host, port, rest })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.rest)
    }

    /// Always `ws://`, since the transport does the TLS and tungstenite does not.
    pub fn websocket(&self, path: &str) -> String {
        format!("ws://{}{path}", self.rest)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_ports_paths_and_any_letter_case() {
        let read = |url| Address::parse(url).map(|it| (it.url(), it.host, it.port)).unwrap();
        assert_eq!(
            read("HTTPS://a.example/"),
            ("https://a.example".into(), "a.example".into(), 443)
        );
        assert_eq!(
            read("http://[::1]:4000/x/\r"),
            ("http://[::1]:4000/x".into(), "::1".into(), 4000)
        );
    }

    #[test]
    fn refuses_the_rest_without_repeating_a_secret() {
        for (url, why) in [
            ("a.example:4000", "neither http"),
            ("ftp://a.example", "neither http"),
            ("http://a.example:99999", "bad port"),
            ("http://a.example/?key=secret", "has a query"),
            ("http://me:secret@a.example", "JAILD_KEY"),
            ("", "no URL"),
        ] {
            let message = Address::parse(url).unwrap_err().message;
            assert!(message.contains(why) && !message.contains("secret"), "{url}: {message}");
        }
    }

    proptest! {
        #[test]
        fn an_address_survives_being_written_out(url in "https?://[a-c:/\\[\\]0-9#?. ]{0,12}") {
            if let Ok(address) = Address::parse(&url) {
                prop_assert_eq!(Address::parse(&address.url()), Ok(address));
            }
        }
    }
}
