// terminal.js reads these when the page has loaded.
const { dataset } = document.getElementById("terminal");
dataset.sessionWebsocketUrl = new URL("terminal", location).href.replace(/^http/, "ws");
// Small enough for 80 columns and 24 rows.
dataset.fontSize = Math.max(7, Math.min(16, Math.floor(Math.min(innerWidth / 52, innerHeight / 30))));
addEventListener("load", () => document.querySelector(".xterm-helper-textarea").focus());
