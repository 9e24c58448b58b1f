//! The list of services, and a service's settings.

use axum::Extension;
use setline_domain::access::{Action, Scope};

use super::{catalog_filter, policy};
use crate::form::{Form, Input};
use crate::page::{Page, Reply, done, go_to};
use crate::visit::Visitor;

pub async fn home(Extension(visit): Visitor) -> Reply {
    Ok(go_to(&visit.key.scope.service_id.map_or("/ui/services".into(), |id| format!("/ui/services/{id}"))))
}

pub async fn list(Extension(visit): Visitor) -> Reply {
    let services = visit.app.services(&visit.key, &catalog_filter(&visit)?, &visit.paging()).await?;
    Page::new("services/list.html").with("list", services).reply()
}

pub async fn create(Extension(visit): Visitor) -> Reply {
    visit.key.check(Action::ManageServices, Scope::default())?;
    let create = async {
        let input = visit.form.input().required("name").optional(&["brand"]).read()?;
        let service = visit.app.create_service(&visit.key, input).await?;
        Ok(done(&format!("/ui/services/{}", service.id), "created"))
    };
    visit.show_or_do(Page::new("services/new.html"), create).await
}

pub async fn edit(Extension(visit): Visitor) -> Reply {
    let permit = visit.permit().await?;
    let shown = policy::showing(&visit.place()?.service);
    let change = async {
        if visit.action() == "delete" {
            visit.app.delete_service(&permit).await?;
            return Ok(done("/ui/services", "deleted"));
        }
        visit.app.update_service(&permit, input(&visit.form).changed_from(&input(&shown)).read()?).await?;
        Ok(done(&format!("{}/settings", visit.base()), "saved"))
    };
    visit.show_or_do(Page::new("services/settings.html").with("form", &shown), change).await
}

fn input(form: &Form) -> Input<'_> {
    policy::input(form)
        .required("name")
        .optional(&["brand", "headerPrefix", "publishRateLimit"])
        .flag("requireConfirmation")
        .list("embedOrigins")
}
