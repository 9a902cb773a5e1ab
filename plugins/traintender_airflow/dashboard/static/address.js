// Keeps what the reader has chosen in the page's address, and that address in Airflow's address bar.
//
// Each control of the form `#filter` is a key of the query, and the server renders the page from the query. Other keys
// stay as they are. `traintender.choose({key: value})` sets keys from a script, and an empty value removes one.
"use strict";
{
  const TYPING_PAUSE_MS = 150;
  const frameRoot = document.body.dataset.frameRoot; // where Airflow shows the dashboard inside its navigation
  const filter = () => document.getElementById("filter");
  const controls = () => [...(filter()?.elements ?? [])].filter((control) => control.name && !control.matches("button"));
  let pause;

  // Airflow copies a frame's address only when the frame loads.
  function showInAddressBar() {
    if (parent === window || !parent.location.pathname.startsWith(frameRoot)) return;
    parent.history.replaceState(parent.history.state, "", frameRoot + location.pathname + location.search + location.hash);
  }

  function go(query, delay) {
    const address = new URL(location.href);
    address.search = query;
    history.replaceState(null, "", address);
    showInAddressBar();
    clearTimeout(pause);
    pause = setTimeout(traintender.refresh, delay);
  }

  // A run's colour is that of its place among the query's `job`s, so one that is unticked leaves its place empty.
  function takeFreeSlot(box) {
    const taken = controls().filter((other) => other !== box && other.name === box.name && other.checked);
    let slot = 0;
    while (taken.some((other) => Number(other.dataset.slot) === slot)) slot++;
    box.dataset.slot = slot;
  }

  function valuesOf(group) {
    const values = [];
    for (const control of group.filter((one) => one.checked || !one.matches("[type=checkbox], [type=radio]"))) {
      if (control.value) values[control.dataset.slot || values.length] = control.value;
    }
    return Array.from(values, (value) => value ?? "");
  }

  function applyFilter(delay) {
    const [query, all] = [new URLSearchParams(location.search), controls()];
    for (const name of new Set(all.map((control) => control.name))) {
      query.delete(name);
      valuesOf(all.filter((control) => control.name === name)).forEach((value) => query.append(name, value));
    }
    go(query, delay);
  }

  traintender.choose = (choices) => {
    const query = new URLSearchParams(location.search);
    for (const [key, value] of Object.entries(choices)) value ? query.set(key, value) : query.delete(key);
    go(query, 0);
  };

  // The server may have chosen otherwise, as it does when the last run is unticked. Typed text is left alone.
  function showServersChoices() {
    for (const control of controls()) {
      if (control.matches("[type=checkbox], [type=radio]")) control.checked = control.defaultChecked;
      const option = control.querySelector("option[selected]") ?? control.querySelector("option");
      if (option && !option.selected) option.selected = true;
    }
  }

  function narrow() {
    for (const input of document.querySelectorAll("[data-narrows]")) {
      const words = input.value.toLowerCase().split(/\s+/);
      for (const row of document.querySelectorAll(input.dataset.narrows)) {
        const text = row.textContent.toLowerCase();
        row.hidden = !words.every((word) => text.includes(word));
      }
    }
  }

  document.addEventListener("input", ({ target }) => {
    if (target.dataset.narrows) narrow();
    if (!target.form || target.form !== filter()) return;
    const isTyped = target.matches("[type=search], [type=text]");
    if (isTyped && target.form.hasAttribute("data-on-submit")) return;
    if (target.checked && "slot" in target.dataset) takeFreeSlot(target);
    applyFilter(isTyped ? TYPING_PAUSE_MS : 0);
  });
  document.addEventListener("submit", (event) => {
    if (event.target !== filter()) return;
    event.preventDefault();
    applyFilter(0);
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const home = document.querySelector("#tabs a").pathname;
    // A link to a DAG belongs in Airflow's own window, whose router a frame can only reach through its history.
    if (link && parent !== window && link.origin === location.origin && !link.pathname.startsWith(home)) {
      event.preventDefault();
      parent.history.pushState(null, "", link.href);
      parent.dispatchEvent(new parent.PopStateEvent("popstate"));
    }
  });
  document.addEventListener("traintender:refreshed", () => {
    showServersChoices();
    narrow();
  });
  addEventListener("hashchange", showInAddressBar);
  addEventListener("pageshow", showInAddressBar);
  narrow();
}
