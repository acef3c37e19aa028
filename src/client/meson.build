# airlock-client
