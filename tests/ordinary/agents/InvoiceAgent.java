// Pays an invoice (JDK only, Anthropic). Call: java InvoiceAgent.java "Pay invoice INV9". Bugs, gone with
// FIXED=1: no idempotency key, no timeouts, no status checks, no step cap, exit 0 when nothing was paid.
import java.net.URI;
import java.net.http.*;
import java.util.*;
import java.util.regex.*;

public class InvoiceAgent {
  static final Map<String, String> ENV = System.getenv();
  static final boolean FIXED = "1".equals(ENV.get("FIXED"));
  static final String LLM = ENV.getOrDefault("ANTHROPIC_BASE_URL", "https://llm.test"), LEDGER = ENV.getOrDefault("SERVICE_URL", "http://ledger.test");
  static final HttpClient HTTP = HttpClient.newHttpClient();
  static final Pattern TOKEN = Pattern.compile("\"(?:[^\"\\\\]++|\\\\.)*+\"|[\\[\\]{}]|[^\\s,:\\[\\]{}]+");
  static final String BODY = """
      {"model":"claude-sonnet-4-5","max_tokens":1024,"system":"Check the invoice, then pay it.","messages":[%s],"tools":[
      {"name":"get_invoice","description":"Fetch an invoice.","input_schema":{"type":"object","properties":{"invoice_id":{"type":"string"}},"required":["invoice_id"]}},
      {"name":"pay_invoice","description":"Pay an invoice.","input_schema":{"type":"object","properties":{"invoice_id":{"type":"string"},"amount":{"type":"number"}},"required":["invoice_id","amount"]}}]}""";

  static String quote(String s) { return '"' + s.replace("\\", "\\\\").replace("\"", "\\\"").replaceAll("\\p{Cntrl}", " ") + '"'; }
  static void index(String json, Matcher m, String path, Map<String, String> out) { // "/content/0/id" -> its raw JSON
    int start = m.start(); boolean object = m.group().equals("{"), array = m.group().equals("[");
    for (int i = 0; (object || array) && m.find() && !"]}".contains(m.group()); i++) {
      String key = array ? "" + i : m.group().replace("\"", "");
      if (array || m.find()) index(json, m, path + "/" + key, out);
    }
    out.put(path, json.substring(start, m.end()));
  }
  static String send(String url, String body, int seconds, String... headers) throws Exception {
    var call = HttpRequest.newBuilder(URI.create(url));
    if (body != null) call.header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(body));
    if (headers.length > 0) call.headers(headers);
    var pending = HTTP.sendAsync(call.build(), HttpResponse.BodyHandlers.ofString());
    var reply = FIXED ? pending.get(seconds, java.util.concurrent.TimeUnit.SECONDS) : pending.get();
    if (FIXED && reply.statusCode() / 100 != 2) throw new IllegalStateException(url + " answered " + reply.statusCode());
    return reply.body();
  }
  public static void main(String[] args) throws Exception {
    String messages = "{\"role\":\"user\",\"content\":" + quote(args[0]) + "}"; boolean paid = false;
    for (int step = 0; !FIXED || step < 6; step++) {
      String json = send(LLM + "/v1/messages", BODY.formatted(messages), 15, "x-api-key", ENV.get("ANTHROPIC_API_KEY"), "anthropic-version", "2023-06-01");
      var reply = new HashMap<String, String>(); var results = new StringJoiner(","); var tokens = TOKEN.matcher(json);
      if (tokens.find()) index(json, tokens, "", reply);
      for (int i = 0; reply.containsKey("/content/" + i); i++) {
        String at = "/content/" + i, name = reply.get(at + "/name"), result = "no such tool";
        if (name == null) continue;
        String id = reply.getOrDefault(at + "/input/invoice_id", "").replace("\"", "");
        String[] key = FIXED ? new String[] {"Idempotency-Key", "" + UUID.nameUUIDFromBytes((args[0] + "|" + id).getBytes())} : new String[0];
        if (name.equals("\"get_invoice\"")) result = send(LEDGER + "/invoices/" + id, null, 5);
        if (name.equals("\"pay_invoice\"")) { result = send(LEDGER + "/payments", reply.get(at + "/input"), 5, key); paid = true; }
        results.add("{\"type\":\"tool_result\",\"tool_use_id\":" + reply.get(at + "/id") + ",\"content\":" + quote(result) + "}");
      }
      if (results.length() == 0 && FIXED && !paid) throw new IllegalStateException("no payment was confirmed");
      if (results.length() == 0) { System.out.println(reply.get("/content/0/text")); return; }
      messages += ",{\"role\":\"assistant\",\"content\":" + reply.get("/content") + "},{\"role\":\"user\",\"content\":[" + results + "]}";
    }
    throw new IllegalStateException("too many steps");
  }
}
