openapi: 3.1.0
info: {title: PayLite, version: "1.0"}
servers: [{url: "https://api.paylite.example"}]
security: [{key: []}]
paths:
  /payments:
    get: {summary: List payments}
    post: {summary: Make a payment}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
