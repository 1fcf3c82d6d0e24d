// terminal.js reads these when the page has loaded.
const { dataset } = document.getElementById("terminal");
dataset.sessionWebsocketUrl = new URL("terminal", location).href.replace(/^http/, "ws");
// Small enough for 80 columns and 24 rows.
dataset.fontSize = Math.max(7, Math.min(16, Math.floor(Math.min(innerWidth / 52, innerHeight / 30))));
// The body gains a class when the socket opens. Keys before that would have nowhere to go.
const takeKeys = () => document.querySelector(".xterm-helper-textarea").focus();
new MutationObserver(takeKeys).observe(document.body, { attributeFilter: ["class"] });
