info: {}
