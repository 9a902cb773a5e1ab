// Leads from the page that a signed-out reader gets to the login. It is sent inline, since static files need a login.
"use strict";
// Not before Airflow has seen the frame load, when it changes its own address.
addEventListener("load", () => setTimeout(() => {
  const link = document.getElementById("login");
  if (parent === window) return location.replace(link.href);
  // A frame may not navigate Airflow's window. On a reload, Airflow itself asks for the login, and then comes back.
  parent.history.replaceState(null, "", link.dataset.wanted);
  parent.location.reload();
}));
