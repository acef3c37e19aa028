# airlock-init
