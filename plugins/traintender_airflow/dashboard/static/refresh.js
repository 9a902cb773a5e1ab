// Keeps the page fresh, and says in its corner how fresh it is.
//
// `traintender.refresh()` does it at once. After each refresh, the document gets the event `traintender:refreshed`.
"use strict";
{
  const freshness = document.getElementById("freshness");
  const seconds = Number(document.body.dataset.refresh); // 0: the page costs too much to refresh unasked
  const LOGIN_CHECK_SECONDS = 10;
  let latest = 0;
  let loadedAt = Date.now();
  let failure = "";

  function ago(moment) {
    const seconds = Math.max((Date.now() - moment) / 1000, 0);
    if (seconds < 90) return `${Math.round(seconds)} s ago`;
    if (seconds < 5400) return `${Math.round(seconds / 60)} min ago`;
    return seconds < 172800 ? `${Math.round(seconds / 3600)} h ago` : `${Math.round(seconds / 86400)} d ago`;
  }

  function showAges() {
    for (const time of document.querySelectorAll("time[datetime]")) {
      const text = ago(Date.parse(time.dateTime));
      if (time.textContent !== text) time.textContent = text;
    }
    freshness.textContent = `${failure}Updated ${ago(loadedAt)}`;
    freshness.className = failure ? "critical" : "";
  }

  // Whoever has lost their login or their right to this page must not go on seeing it.
  async function get(address) {
    const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(120000) });
    if ([401, 403].includes(response.status)) {
      document.body.replaceChildren();
      location.reload(); // the server leads on to the login, or says what is wrong
    }
    if (!response.ok) throw new Error(`error ${response.status}`);
    return response.text();
  }

  traintender.refresh = async () => {
    const [turn, query] = [++latest, location.search];
    try {
      const text = await get(location.href);
      if (turn !== latest || query !== location.search) return; // the answer to a newer question is on its way
      const page = new DOMParser().parseFromString(text, "text/html");
      if (!page.getElementById("tabs")) throw new Error("another page answered");
      traintender.patch(page);
      document.title = page.title;
      [loadedAt, failure] = [Date.now(), ""];
      document.dispatchEvent(new Event("traintender:refreshed"));
    } catch (error) {
      if (turn === latest) failure = `Cannot refresh (${error instanceof TypeError ? "no answer" : error.message}). `;
    }
    showAges();
  };

  async function keepUp() {
    if (document.hidden) return;
    // Even the icon needs a login, and it costs the server nothing.
    await (seconds ? traintender.refresh() : get(document.querySelector("link[rel=icon]").href).catch(() => {}));
  }

  async function keepUpForever() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, (seconds || LOGIN_CHECK_SECONDS) * 1000));
      await keepUp();
    }
  }

  showAges();
  setInterval(showAges, 5000);
  document.addEventListener("visibilitychange", keepUp);
  keepUpForever();
}
