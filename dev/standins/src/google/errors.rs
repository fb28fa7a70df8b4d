//! Google's error replies, for the stand-in's own answers and for fault scripts.

use serde_json::{Value, json};

use crate::Reply;

/// A constructor for each error that Google is known to give.
pub struct GoogleError;

fn body(status: u16, domain: &str, reason: &str, message: &str) -> Value {
    let entry = json!({"domain": domain, "reason": reason, "message": message});
    json!({"error": {"errors": [entry], "code": status, "message": message}})
}

fn plain(status: u16, domain: &str, reason: &str, message: &str) -> Reply {
    Reply::json(status, &body(status, domain, reason, message))
}

fn located(
    status: u16,
    domain: &str,
    reason: &str,
    message: &str,
    kind: &str,
    name: &str,
) -> Reply {
    let mut body = body(status, domain, reason, message);
    body["error"]["errors"][0]["locationType"] = json!(kind);
    body["error"]["errors"][0]["location"] = json!(name);
    if status == 401 {
        body["error"]["status"] = json!("UNAUTHENTICATED");
    }
    Reply::json(status, &body)
}

/// A rate limit and a missing scope share this outer status.
fn denied(mut body: Value, message: &str, detail: &str) -> Reply {
    let kind = "type.googleapis.com/google.rpc.ErrorInfo";
    body["error"]["message"] = json!(message);
    body["error"]["status"] = json!("PERMISSION_DENIED");
    body["error"]["details"] =
        json!([{"@type": kind, "reason": detail, "domain": "googleapis.com"}]);
    Reply::json(403, &body)
}

fn over_quota(limit: &str) -> Reply {
    let message = format!(
        "Quota exceeded for quota metric 'Queries' and limit '{limit}' of service \
         'calendar-json.googleapis.com' for consumer 'project_number:1234567890'."
    );
    denied(body(403, "usageLimits", "rateLimitExceeded", &message), &message, "RATE_LIMIT_EXCEEDED")
}

/// A 400 that only a faulty client earns.
pub(super) fn malformed(reason: &str, message: &str) -> Reply {
    plain(400, "global", reason, message).violation(message)
}

impl GoogleError {
    pub fn time_range_empty() -> Reply {
        let message = "The specified time range is empty.";
        located(400, "calendar", "timeRangeEmpty", message, "parameter", "timeMax")
    }

    /// 400 `invalid`, such as `Invalid resource id value.`
    pub fn invalid(message: &str) -> Reply {
        plain(400, "global", "invalid", message)
    }

    /// 400 `required`, such as `Missing time zone definition for start time.`
    pub fn required(message: &str) -> Reply {
        plain(400, "global", "required", message)
    }

    pub fn invalid_sequence() -> Reply {
        Self::invalid(
            "Invalid sequence value. The specified sequence number is below the current sequence number \
             of the resource. Re-fetch the resource and use its sequence number on the following request.",
        )
    }

    pub fn reminders_clash() -> Reply {
        let message = "Cannot specify both default reminders and overrides at the same time.";
        plain(400, "global", "cannotUseDefaultRemindersAndSpecifyOverride", message)
    }

    pub fn auth_error() -> Reply {
        located(401, "global", "authError", "Invalid Credentials", "header", "Authorization")
    }

    pub fn login_required() -> Reply {
        located(401, "global", "required", "Login Required.", "header", "Authorization")
    }

    /// 403 `rateLimitExceeded`.
    pub fn rate_limit_exceeded() -> Reply {
        plain(403, "usageLimits", "rateLimitExceeded", "Rate Limit Exceeded")
    }

    /// 429 `rateLimitExceeded`.
    pub fn too_many_requests() -> Reply {
        plain(429, "usageLimits", "rateLimitExceeded", "Rate Limit Exceeded")
    }

    pub fn user_quota_spent() -> Reply {
        over_quota("Queries per minute per user")
    }

    pub fn project_quota_spent() -> Reply {
        over_quota("Queries per minute")
    }

    pub fn user_rate_limit_exceeded() -> Reply {
        plain(403, "usageLimits", "userRateLimitExceeded", "User Rate Limit Exceeded")
    }

    /// The abuse limit on an account, which lasts hours.
    pub fn quota_exceeded() -> Reply {
        plain(403, "usageLimits", "quotaExceeded", "Calendar usage limits exceeded.")
    }

    pub fn insufficient_permissions() -> Reply {
        let body = body(403, "global", "insufficientPermissions", "Insufficient Permission");
        denied(
            body,
            "Request had insufficient authentication scopes.",
            "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
        )
    }

    pub fn forbidden() -> Reply {
        plain(403, "global", "forbidden", "Forbidden")
    }

    pub fn not_a_calendar_user() -> Reply {
        plain(
            403,
            "calendar",
            "notACalendarUser",
            "The user must be signed up for Google Calendar.",
        )
    }

    pub fn access_not_configured() -> Reply {
        let message =
            "Google Calendar API has not been used in project 1234567890 before or it is disabled.";
        plain(403, "usageLimits", "accessNotConfigured", message)
    }

    pub fn not_found() -> Reply {
        plain(404, "global", "notFound", "Not Found")
    }

    pub fn duplicate() -> Reply {
        plain(409, "global", "duplicate", "The requested identifier already exists.")
    }

    pub fn conflict() -> Reply {
        plain(409, "global", "conflict", "Conflict")
    }

    pub fn deleted() -> Reply {
        plain(410, "global", "deleted", "Resource has been deleted")
    }

    pub fn full_sync_required() -> Reply {
        let message = "Sync token is no longer valid, a full sync is required.";
        located(410, "calendar", "fullSyncRequired", message, "parameter", "syncToken")
    }

    pub fn condition_not_met() -> Reply {
        located(412, "global", "conditionNotMet", "Precondition Failed", "header", "If-Match")
    }

    /// 500 `backendError`.
    pub fn backend_error() -> Reply {
        plain(500, "global", "backendError", "Backend Error")
    }

    /// 503 with no `errors` list.
    pub fn unavailable() -> Reply {
        Reply::json(503, &json!({"error": {"code": 503, "message": "Backend Error"}}))
    }

    /// The flat shape of `/token` and `/revoke`.
    pub fn oauth(status: u16, error: &str, description: &str) -> Reply {
        Reply::json(status, &json!({"error": error, "error_description": description}))
    }

    pub fn invalid_grant() -> Reply {
        Self::oauth(400, "invalid_grant", "Token has been expired or revoked.")
    }

    pub fn redirect_uri_mismatch() -> Reply {
        Self::oauth(400, "redirect_uri_mismatch", "Bad Request")
    }

    pub fn invalid_client() -> Reply {
        Self::oauth(401, "invalid_client", "Unauthorized")
    }

    pub fn unauthorized_client() -> Reply {
        Self::oauth(401, "unauthorized_client", "Unauthorized")
    }

    pub fn deleted_client() -> Reply {
        Self::oauth(401, "deleted_client", "The OAuth client was deleted.")
    }

    /// The account has Advanced Protection.
    pub fn policy_enforced() -> Reply {
        Self::oauth(400, "policy_enforced", "Advanced Protection prevented the sign-in.")
    }

    /// The account's administrator has blocked the app.
    pub fn admin_policy_enforced() -> Reply {
        Self::oauth(400, "admin_policy_enforced", "Access is restricted by the administrator.")
    }

    /// The account is restricted. No source settles the status.
    pub fn access_denied(status: u16) -> Reply {
        Self::oauth(status, "access_denied", "Account restricted")
    }

    pub fn invalid_token() -> Reply {
        Self::oauth(400, "invalid_token", "Token expired or revoked")
    }

    pub fn internal_failure() -> Reply {
        Self::oauth(500, "internal_failure", "Backend Error")
    }
}
