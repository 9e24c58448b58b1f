//! A service's users.

use axum::Extension;
use setline_domain::Problem;
use setline_domain::catalog::UserInput;

use super::catalog_filter;
use crate::form::Form;
use crate::page::{Page, Reply, done, go_to};
use crate::visit::Visitor;

/// Of a deleted user only the history is left.
pub async fn home(Extension(visit): Visitor) -> Reply {
    let section = if visit.place()?.user()?.deleted_at.is_some() { "messages" } else { "channels" };
    Ok(go_to(&format!("{}/{section}", visit.base())))
}

pub async fn list(Extension(visit): Visitor) -> Reply {
    let users = visit.app.users(&visit.permit().await?, &catalog_filter(&visit)?, &visit.paging()).await?;
    Page::new("users/list.html").with("list", users).reply()
}

pub async fn create(Extension(visit): Visitor) -> Reply {
    let permit = visit.permit().await?;
    let create = async {
        let user = visit.app.create_user(&permit, input(&visit.form)?).await?;
        Ok(done(&format!("{}/users/{}/channels", visit.base(), user.id), "created"))
    };
    visit.show_or_do(Page::new("users/new.html"), create).await
}

pub async fn edit(Extension(visit): Visitor) -> Reply {
    let (app, permit) = (&visit.app, visit.permit().await?);
    let change = async {
        let list = format!("{}/users", visit.service_path());
        match visit.action() {
            "delete" => app.delete_user(&permit).await.map(|()| done(&list, "deleted")),
            "erase" => app.erase_user(&permit).await.map(|all| done(&list, if all { "erased" } else { "erasing" })),
            _ => {
                app.update_user(&visit.permit().await?, input(&visit.form)?).await?;
                Ok(done(&format!("{}/settings", visit.base()), "saved"))
            }
        }
    };
    let page = Page::new("users/settings.html").with("form", Form::showing(visit.place()?.user()?));
    visit.show_or_do(page, change).await
}

fn input(form: &Form) -> Result<UserInput, Problem> {
    form.input().required("name").optional(&["description"]).read()
}
