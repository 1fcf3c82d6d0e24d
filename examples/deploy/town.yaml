# A daemon on loopback, behind a TLS proxy on the same machine. Each key is a flag of `town serve`.
version: 1
port: 8477
allow-host: [town.example.com]
public-url: https://town.example.com
rate-limit: 200
max-connections: 100
