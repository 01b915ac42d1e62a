// Starts `rewright lsp` for VS Code.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = (context) => {
  const [command, ...args] = vscode.workspace.getConfiguration("rewright").get("command");
  const fileEvents = vscode.workspace.createFileSystemWatcher("**/*.rw");
  context.subscriptions.push(fileEvents);
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "rewright" }));
  const options = { documentSelector, synchronize: { fileEvents } };
  client = new LanguageClient("rewright", "Rewright", { command, args }, options);
  return client.start();
};

exports.deactivate = () => client?.stop();
