clouds:
  "os":
    auth_type: admin_token
    auth:
      token: "stored-keystone-token"
      endpoint: "http://127.0.0.1:8080/v1/AUTH_p"
    verify: true
    object_store_endpoint_override: "http://127.0.0.1:8080/v1/AUTH_p"
    network_endpoint_override: "http://127.0.0.1:9696"
