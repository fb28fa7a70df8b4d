//! A small college with a past, and a gateway in front of it.

use std::ops::Deref;

use attendrix_sandbox::Gateway;
pub use attendrix_tests::request;
use attendrix_tests::{BATCH, Builder, Course, OrFail, SEMESTER, World, zone_where_it_is};
use ureq::http::Response;
use uuid::Uuid;

pub const QUARTER: &str = "2025-Q2";
pub const TARA: &str = "tara@example.edu";

/// In [`QUARTER`] Algebra had three classes and a cancelled one, and Botany had one. Asha takes both
/// and missed none; Ravi takes Algebra and missed one. In the quarter before, Asha missed one of
/// Algebra's two. Tara is their coordinator.
pub struct College {
    pub gateway: Gateway,
    world: World,
    pub algebra: Course,
    pub asha: Uuid,
    pub ravi: Uuid,
    pub tara: Uuid,
}

impl Deref for College {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl College {
    pub fn new() -> Self {
        Self::of(World::builder())
    }

    pub fn of(builder: Builder) -> Self {
        Self::around(
            builder.set("attendrix.default_time_zone", zone_where_it_is(11).name()).start(),
        )
    }

    pub fn around(world: World) -> Self {
        let gateway = Gateway::start(&world.server, &["--student-rate", "1000"]).or_fail();
        world.set("attendrix.public_url", &format!("{}/", gateway.url()));
        let (algebra, botany) = (world.add_course("Algebra"), world.add_course("Botany"));
        let asha = world.add_student("Asha Nair", &[&algebra, &botany]);
        let ravi = world.add_student("Ravi Menon", &[&algebra]);
        let mut college = Self { gateway, world, algebra, asha, ravi, tara: Uuid::nil() };
        college.tara = college.add_staff("Tara", "faculty");
        let algebra = &college.algebra;
        college.add_past_class(algebra, "2025-02-10", &[asha]);
        college.add_past_class(algebra, "2025-02-11", &[]);
        college.add_past_class(algebra, "2025-05-10", &[ravi]);
        college.add_past_class(algebra, "2025-05-11", &[]);
        college.add_past_class(algebra, "2025-05-12", &[]);
        college.cancel_class(college.add_past_class(algebra, "2025-05-13", &[asha]));
        college.add_past_class(&botany, "2025-05-14", &[]);
        college.sql("SELECT attendrix.enable_summaries() WHERE attendrix_impl.is_attached()");
        college.let_it_be_published();
        college
    }

    /// In [`BATCH`], with an address such as [`TARA`].
    pub fn add_staff(&self, name: &str, role: &str) -> Uuid {
        let person = self.add_student(&format!("{name} Example"), &[]);
        let address = format!("{}@example.edu", name.to_lowercase());
        self.sql(&format!(
            "UPDATE users SET role = '{role}', email = '{address}' WHERE id = '{person}'"
        ));
        person
    }

    pub fn add_past_class(&self, course: &Course, day: &str, absent: &[Uuid]) -> Uuid {
        // A student whose seat is seen after the class would be a late joiner.
        self.let_it_be_published();
        let class = self.value(&format!(
            "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
             VALUES ('{BATCH}', '{SEMESTER}', '{}', '{day} 09:00Z', '{day} 10:00Z') RETURNING class_id",
            course.id
        ));
        let mark = "INSERT INTO absences (class_id, user_id) SELECT $1, unnest($2::uuid[])";
        self.rows(mark, &[&class, &absent]);
        class
    }

    /// Queues the quarter, whether or not it was run before.
    pub fn ask_for(&self, quarter: &str) {
        self.sql(&format!(
            "SELECT attendrix.execute_summary_job('quarterly', NULL, '{quarter}', force => true)"
        ));
    }

    #[track_caller]
    pub fn summarise(&self, quarter: &str) {
        self.ask_for(quarter);
        self.wait_until_idle();
        let errors = "SELECT last_error FROM attendrix.summary_runs WHERE status <> 'success'";
        assert_eq!(self.column::<Option<String>>(errors), []);
    }

    /// The link in the one push that a reader has had.
    #[track_caller]
    pub fn pushed_link(&self, reader: Uuid) -> String {
        let pushes = self.pushes(reader);
        assert_eq!(pushes.len(), 1, "{pushes:?}");
        pushes[0].url.clone().expect("the push has a link")
    }

    #[track_caller]
    pub fn get(&self, url: &str) -> Response<String> {
        self.request("GET", url, "")
    }

    #[track_caller]
    pub fn request(&self, method: &str, url: &str, form: &str) -> Response<String> {
        assert!(url.starts_with(&format!("{}/", self.gateway.url())), "{url} is not the gateway's");
        request(method, url, form)
    }

    /// The rows of a report's spreadsheet, from the batch to `below_target`, without the ids.
    #[track_caller]
    pub fn spreadsheet(&self, link: &str) -> Vec<String> {
        let reply = self.get(&format!("{link}.csv"));
        assert_eq!(reply.status(), 200, "{}", reply.body());
        let brief = |row: &str| {
            let cells: Vec<_> = row.split(',').collect();
            [&[cells[1], cells[3]], &cells[5..12]].concat().join(",")
        };
        reply.body().lines().skip(1).map(brief).collect()
    }
}
