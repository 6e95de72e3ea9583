# What the manual of release 0.1.0 shows. Programs that follow it must keep working.
commands:
  stenope add-noise: --output -o --kappa --tau2 --black-level --seed --overwrite --json
  stenope average: --output -o --take --instants --overwrite --json
  stenope calibrate noise: --output -o --dark --flat --take --bayer --black-level --overwrite --json
  stenope calibrate poses: --output -o --board --intrinsics --take --fisheye --overwrite --json
  stenope capture: --output -o --take --purpose --frames --board --in-place --exposure-us --gain-db
    --json
  stenope console: --session -o --port --no-browser
  stenope demo: --overwrite --json
  stenope denoise: --output -o --method --fast --take --backend --overwrite --json --noise --tau2
    --kappa --black-level --white-level --bayer --cameras --grid --patch-size --stride --group-size
    --search-radius --depth --depth-samples --seed --views --instants --memory --tile-size --workers
    --scheduler
  stenope evaluate: --peak --clip --depth --reference-scale --json
  stenope inspect: --take --json
  stenope replay: --output -o --take --recorded-speed --json
  stenope rig check: --disk --move --no-move --json
  stenope rig init: --output -o --overwrite
  stenope tof denoise: --output -o --method --wavelet --neighbours --fill-holes --truth --take
    --amplitude --wrap-m --unit-m --invalid --depth-kind --intrinsics --camera --instants --memory
    --workers --scheduler --overwrite --json
  stenope tof truth: --output -o --frames --allow-motion --take --amplitude --wrap-m --unit-m
    --invalid --depth-kind --intrinsics --camera --instants --overwrite --json
modules:
  stenope: Camera DenoiseOptions DenoiseSettings DenoisedView DepthFrame DepthInput NoiseModel
    Resources StenopeError SubspaceOptions Survey TofOptions View add_noise_to_files average_depth
    average_depth_files average_files denoise_crop denoise_depth denoise_depth_files denoise_files
    denoise_views evaluate_files psnr read_cameras read_views ssim survey_views with_noise
  stenope.capture.devices: CameraDevice CameraState Frame
  stenope.capture.drivers.node_camera: Library NodeCamera
  stenope.capture.drivers.nodes: Nodes
  stenope.capture.rail: Rail
  stenope.capture.rig_file: read_rig_file
  stenope.capture.simulated.rig: planted_range planted_views
  stenope.denoise.thesis: SubspaceOptions
  stenope.formats.session: Session
  stenope.simulation.render: render
  stenope.simulation.rigs: render_grid
  stenope.simulation.sensor: Sensor
  stenope.testing: assert_replay_matches
