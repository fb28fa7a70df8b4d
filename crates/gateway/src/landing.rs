//! Where a student's browser may be sent after Google's consent page.

use url::form_urlencoded::byte_serialize;

/// The phone app's own address, which is always allowed.
pub const APP: &str = "attendrix://attendrix.app/google-calendar";

pub const WEB_PATH: &str = "/google-calendar";

/// Whole addresses are compared, so that no parser's opinion of an odd URL matters.
pub struct Landings(Vec<String>);

impl Landings {
    pub fn new<'a>(origins: impl Iterator<Item = &'a String>) -> Self {
        let web = origins.map(|origin| format!("{origin}{WEB_PATH}"));
        Self(web.chain([APP.to_owned()]).collect())
    }

    pub fn allows(&self, address: &str) -> bool {
        self.0.iter().any(|allowed| allowed == address)
    }

    /// The address that tells the app how connecting ended. A stored `landing` is checked again,
    /// because an origin may have left the list since.
    pub fn ending(&self, landing: Option<&str>, outcome: Result<(), &str>) -> String {
        let landing = landing.filter(|address| self.allows(address)).unwrap_or(APP);
        match outcome {
            Ok(()) => format!("{landing}?success=true"),
            Err(error) => {
                let error: String = byte_serialize(error.as_bytes()).collect();
                format!("{landing}?success=false&error={error}")
            }
        }
    }
}
