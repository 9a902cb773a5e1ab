// The form behind each `change_button`. It lies outside the regions that refresh, so new data never disturbs typing.
"use strict";
{
  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function control({ name, label, value, options }) {
    const input = options
      ? element("select", { name }, ...options.map(([option, text]) => new Option(text, option)))
      : element("input", { name, type: "text", required: true, maxLength: 500, autocomplete: "off" });
    if (value !== undefined) input.value = value;
    return element("label", {}, element("span", {}, label), input);
  }

  // Gives the reason for a refusal, or nothing.
  async function send(address, fields) {
    try {
      const headers = { "X-Traintender-Change": "1" };
      const response = await fetch(address, { method: "POST", headers, body: new URLSearchParams(fields) });
      if (response.ok) return "";
      if (response.status === 401) return "You are logged out. Reload the page to log in again.";
      const { detail } = await response.json().catch(() => ({}));
      return typeof detail === "string" ? detail : `Airflow answered ${response.status} ${response.statusText}.`;
    } catch {
      return "Airflow did not answer. Reload the page to see whether the change was made.";
    }
  }

  function ask({ label, address, question, note, values, fields }) {
    const refusal = element("p", { className: "banner", role: "alert", hidden: true });
    const confirm = element("button", { type: "submit", className: "confirm" }, label);
    const cancel = element("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const form = element(
      "form",
      {},
      element("h2", {}, question),
      element("p", { className: "note", hidden: !note }, note),
      ...fields.map(control),
      refusal,
      element("div", { className: "answers" }, cancel, confirm),
    );
    const dialog = element("dialog", { className: "change", ariaLabel: question, onclose: () => dialog.remove() }, form);
    // The page's own filters act on each keystroke and choice. This form waits for its button.
    for (const type of ["input", "change"]) form.addEventListener(type, (event) => event.stopPropagation());
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      event.stopPropagation();
      confirm.disabled = true;
      refusal.textContent = await send(address, { ...values, ...Object.fromEntries(new FormData(form)) });
      refusal.hidden = !refusal.textContent;
      confirm.disabled = false;
      if (!refusal.hidden) return;
      await traintender.refresh();
      dialog.close();
    });
    document.body.append(dialog);
    dialog.showModal();
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-change]");
    if (button) ask(JSON.parse(button.dataset.change));
  });
}
