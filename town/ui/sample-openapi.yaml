openapi: 3.1.0
info: {title: Paylite, version: "1.0"}
servers: [{url: "https://api.paylite.example"}]
security: [{key: []}]
components: {securitySchemes: {key: {type: http, scheme: bearer}}}
paths:
  /charges:
    get:
      summary: List the charges.
      responses: {"200": {description: The charges.}}
    post:
      summary: Charge a customer.
      responses: {"201": {description: The charge.}}
