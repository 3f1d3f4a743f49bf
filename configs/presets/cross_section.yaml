# Networks that learn from whole dates and maximise the IC. Best with `target: rank`.
family: cross_section
defaults: {epochs: 4, checkpoint_every: 4}
presets:
  attention_h64: {model: attention, width: 64, heads: 1}
  bar_lstm_h32: {model: bar_lstm, width: 32, layers: 1, learning_rate: 0.003, features: [recent_*]}
