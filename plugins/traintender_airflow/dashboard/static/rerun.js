// The "Run again" button. It goes through Airflow's own API, which checks the user's role and keeps the audit log.
"use strict";
{
  const POLL_MS = 2000;
  const reruns = new Map(); // how each has got on, by its job
  const jobOf = (button) => button.dataset.post + button.dataset.conf;

  function label() {
    for (const button of document.querySelectorAll("[data-post]")) {
      const rerun = reruns.get(jobOf(button));
      // A DAG run succeeds although its job meets bad input. The page knows whether that is still so.
      const textContent = rerun?.text ?? `${button.dataset.trouble || "Done"}. Run again`;
      if (rerun) Object.assign(button, { textContent, disabled: rerun.isBusy ?? false, title: rerun.title ?? "" });
    }
  }

  async function call(address, options) {
    const response = await fetch(address, options);
    if (!response.ok) throw new Error(`Airflow answered ${response.status} ${response.statusText}`);
    return response.json();
  }

  async function runAgain(button) {
    const [job, runs] = [jobOf(button), button.dataset.post];
    const say = (rerun) => {
      reruns.set(job, rerun);
      label();
    };
    say({ text: "Starting…", isBusy: true });
    try {
      const body = JSON.stringify({ logical_date: null, conf: JSON.parse(button.dataset.conf) });
      let run = await call(runs, { method: "POST", headers: { "Content-Type": "application/json" }, body });
      while (!["success", "failed"].includes(run.state)) {
        const text = run.state === "running" ? "Running…" : "Queued…";
        say({ text, isBusy: true, title: "A paused DAG keeps its runs queued." });
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        run = await call(`${runs}/${encodeURIComponent(run.dag_run_id)}`);
      }
      await traintender.refresh();
      say({ text: run.state === "failed" ? "Failed. Run again" : undefined, title: `DAG run ${run.dag_run_id}` });
    } catch (error) {
      say({ text: "Error. Try again", title: error.message });
      await traintender.refresh(); // which notices a lost login
    }
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-post]");
    if (button) runAgain(button);
  });
  document.addEventListener("traintender:refreshed", label);
}
